"""The `publish` and `pull` commands: write a database as static files (a snapshot), and merge one into a store."""
