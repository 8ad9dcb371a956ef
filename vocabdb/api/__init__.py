"""The methods of `Database`, in three layers: queries, questions about targets, and changes to the store.

Methods import what they need when they run: a plain query must not wait for Arrow or the tokenizer libraries.
"""
