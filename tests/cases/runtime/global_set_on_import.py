"""Importing this module of a package chooses the start method for the whole program."""
import multiprocessing

multiprocessing.set_start_method("spawn")  # culprit


def make_loader():
    return range(8)
