"""`verify --scan`: read a whole dataset once, and note the samples that fail or stand out."""
