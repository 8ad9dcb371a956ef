"""The worker processes that parse and check tokenizer files, locally or on a Dask cluster."""
