"""Log and replay timing, and the stack sampler."""
