"""The command line: runs the rules and the runtime, judges what they saw, and reports."""
