"""What an editor can ask about a text. Start from `drafts`."""
