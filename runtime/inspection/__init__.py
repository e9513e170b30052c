"""Ways to look at the user's code and objects without changing them."""
