"""Gate 1: did the model finish, and is there one payload of the agreed form? It starts in `gate.py`."""
