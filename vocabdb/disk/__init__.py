"""Writing to a user's disk without loss: backups, scratch folders, safe copies, and the places that are off limits."""
