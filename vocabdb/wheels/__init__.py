"""Wheels and other zip archives as sources of models: their fetching by pip, and the names of what they hold."""
