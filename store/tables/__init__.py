"""Reference tables: each kind of table is a file, and `reference.py` puts them behind one call."""
