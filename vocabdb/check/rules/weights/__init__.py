"""The rules on how a tokenizer fits the rows of the model's embedding."""
