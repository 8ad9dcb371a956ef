"""The diff screen and its parts."""
