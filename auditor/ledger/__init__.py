"""Which sample reached which reader, and `compare`, which answers every question about that. It knows no report."""
