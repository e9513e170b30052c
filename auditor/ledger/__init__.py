"""Which sample went to which worker and rank: the arithmetic, apart from any recording."""
