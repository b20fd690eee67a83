"""Tables in files, as people and their programs save them. It starts in `table.py`."""
