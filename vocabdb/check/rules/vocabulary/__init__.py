"""The rules on a vocabulary and its pipeline: its tokens, its merges, and the text that it keeps or loses."""
