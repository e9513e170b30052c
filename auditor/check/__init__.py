"""`loadaudit check`: finding files, linting and fixing them, and the cache."""
