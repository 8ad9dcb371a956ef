"""Serializers of a tokenizer to each output format. They verify nothing; their callers in `repair` do."""


class InexpressibleError(Exception):
    """The target format cannot express some feature of the tokenizer. The message is a sentence that names it."""
