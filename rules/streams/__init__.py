"""Open streams: what opens, holds and closes them."""
