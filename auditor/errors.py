class Refusal(Exception):
    """The command cannot do its job. The user gets the message and exit code 2."""
