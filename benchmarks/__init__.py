"""Measurements of minitir. See README.md."""
