"""Gate 3: do the sources state each claim? It starts in `gate.py`."""
