"""A small project in which each fault is spread over several files."""
