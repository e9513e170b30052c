"""What draws the batches: a factory's passes and scenarios, or hooks in an unmodified command."""
