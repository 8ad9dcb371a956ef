"""The tests on a model's embedding weights: whether they fit its tokenizer, and which tokens they never trained."""
