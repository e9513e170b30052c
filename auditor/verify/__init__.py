"""`verify`: supervise the child, read its events, and join the measured harm to the static findings."""
