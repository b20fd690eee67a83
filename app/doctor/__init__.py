"""Checks a real deployment, changes nothing, and names each remedy."""
