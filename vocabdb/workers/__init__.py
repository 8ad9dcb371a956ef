"""The processes that parse and check, on this machine or on a cluster."""
