"""What runs inside the user's processes. It records and never judges.

It needs only the standard library and uses relative imports, because `boot/sitecustomize.py` loads it under a private
name into interpreters where loadaudit is not installed.
"""
