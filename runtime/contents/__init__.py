"""What a batch holds: the form and the figures of each field, its targets, and excerpts to show."""
