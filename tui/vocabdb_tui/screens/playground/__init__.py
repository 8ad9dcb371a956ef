"""The playground and its parts."""
