"""One judge per runtime check: a pure function from the recorded events to the observations that they support."""
