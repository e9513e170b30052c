"""Run a program on a private view of the files, which is then thrown away."""
