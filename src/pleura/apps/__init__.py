"""Front ends: thin, and all on the Python API."""
