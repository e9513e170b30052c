"""One file as text, and as an outline of its scopes. Nothing here reads another file."""
