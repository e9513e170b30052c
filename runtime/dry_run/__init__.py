"""Questions that would disturb a run, put to a fork of it: the sampler's whole epoch, the dataset, and pickling."""
