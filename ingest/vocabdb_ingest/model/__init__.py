"""The records that files become, whatever their format."""
