"""Adapters that generate an image, and store it under the command's action key."""
