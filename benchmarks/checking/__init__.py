"""How much `check` understands and finds."""
