"""The rules on chat templates, and on the tokens at which a chat stops."""
