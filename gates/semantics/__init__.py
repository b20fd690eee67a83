"""Gate 2: is the payload coherent, and true of the tables? It starts in `gate.py`."""
