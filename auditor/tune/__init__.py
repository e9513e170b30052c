"""`loadaudit tune`: find faster loader settings, compare the data that they give, and write them."""
