"""Strangers' text made safe, and rows written to files, for the CLI and the explorer."""
