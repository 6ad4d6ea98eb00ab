"""Passes from IR to IR. Each keeps a well-formed module well-formed, and keeps what it computes."""
