"""From a folder's files to its models: which files belong together, and what the side files do to them."""
