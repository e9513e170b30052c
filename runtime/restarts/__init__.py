"""A command's checkpoints, and the threads and processes that write them."""
