"""`loadaudit tune`: find faster loader settings, prove that the data stays the same, and write them."""
