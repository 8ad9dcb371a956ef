"""The answers about one model: its ids for a text, its prompts, its tokens and its overview, also as SQL functions."""
