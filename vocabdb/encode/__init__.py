"""From text to ids, and from a chat to its prompt."""
