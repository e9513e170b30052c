"""The state that decides what a dataset gives: its random generators and its attributes."""
