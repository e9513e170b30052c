"""Every code that a report can hold, with its manual. It knows nothing of running a loader."""
