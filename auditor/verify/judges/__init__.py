"""One judge per runtime check: a pure function from the recorded events to the harm that they show."""
