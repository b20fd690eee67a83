"""`fivegate.yaml`: `project.py` is the whole file, and the others are its sections."""
