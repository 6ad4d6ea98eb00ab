"""Data races: two concurrent accesses to one element, of which one is a write."""
