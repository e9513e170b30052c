"""What users can choose: the codes and their manual, the settings, and which findings fail a run."""
