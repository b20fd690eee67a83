"""Gate 5: is this the first time that the intent is carried out? It starts in `gate.py`."""
