"""Requests that wait for a person: the queue, what a reviewer sees, and what they decide."""
