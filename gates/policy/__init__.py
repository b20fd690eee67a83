"""Gate 4: may this person have this command carried out? It starts in `gate.py`."""
