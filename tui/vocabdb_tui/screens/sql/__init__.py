"""The SQL screen and its parts."""
