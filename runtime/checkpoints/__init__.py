"""Keep a run from costing the user a file."""
