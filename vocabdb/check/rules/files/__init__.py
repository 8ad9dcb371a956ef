"""The rules on a model's files: whether they are whole, agree with each other, and hold sound settings."""
