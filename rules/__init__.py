"""The static rules, one to a file, over the shared analyses in `analysis`."""
