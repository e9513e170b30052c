"""What the rules share: source handling, names, control flow and the project index."""
