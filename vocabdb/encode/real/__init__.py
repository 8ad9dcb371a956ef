"""The user's own loaders, each run as a separate process."""
