"""Files in, records out. Nothing here knows of the database."""
