"""One class for each kind of event, shared by the probe that writes it and the judge that reads it."""
