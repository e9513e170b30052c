"""What `tune` and the advice ask the model: who else uses a dataset's state, and which call decides a setting."""
