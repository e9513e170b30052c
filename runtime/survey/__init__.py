"""The survey: a dataset's samples read apart from the run, each with what it was made from.

Splits are compared by it, and so are two reports.
"""
