"""`verify`: supervise the child, read its events, and join what it observed to the static findings."""
