"""Batches that come from a function or a generator, where there is no loader object to hook."""
