"""The one seam to the interpreter's tracing: `sys.monitoring` from Python 3.12, and `sys.settrace` before."""
