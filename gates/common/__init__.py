"""What several gates use, since no gate imports another."""
