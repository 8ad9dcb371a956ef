"""`publish` and `pull`: a database as static files, and back."""
