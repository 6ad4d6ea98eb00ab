"""Reads of memory that no write reaches."""
