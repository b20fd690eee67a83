"""One reader for each kind of value, behind the interface in `reader.py`."""
