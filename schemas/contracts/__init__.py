"""Contracts and policies as people write them, and how they are linted, compared and compiled."""
