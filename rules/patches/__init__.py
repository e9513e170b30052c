"""Changes to torch, and what undoes them."""
