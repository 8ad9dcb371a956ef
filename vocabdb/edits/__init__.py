"""Edits to an in-memory copy of a model's files, from which the check rules build their repairs."""
