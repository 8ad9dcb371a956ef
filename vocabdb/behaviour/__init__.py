"""The comparison of what two loaded models do, and the search for the cause of a difference."""
