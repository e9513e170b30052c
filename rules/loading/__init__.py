"""Loaders, datasets and samplers, and the threads and processes that they run in."""
