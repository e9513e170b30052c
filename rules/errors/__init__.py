"""Exceptions, and what handlers do with them."""
