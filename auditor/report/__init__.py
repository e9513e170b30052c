"""The report model, what is done with saved reports, and one file per output format."""
