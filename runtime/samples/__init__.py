"""From batches and samples to the ledger's one kind of event: the walk, the digests, token spans, and the recorder."""
