"""One adapter for each family of loaders: where it delivers batches, who its workers are, and what its sampler is."""
