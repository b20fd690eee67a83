"""Stored images: where their bytes lie, and what those bytes really are."""
