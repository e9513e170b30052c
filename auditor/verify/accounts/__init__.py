"""From a recording to the ledger's selections, and the questions that are asked of them."""
