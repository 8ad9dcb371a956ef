"""The rules, and running and explaining them."""
