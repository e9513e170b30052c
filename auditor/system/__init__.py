"""Paths, files and cores of the machine that loadaudit runs on."""
