"""Each finding here rests on a fact in another file."""
