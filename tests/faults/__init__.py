"""The fault suite: a deployment on real parts, under load, broken on a seeded schedule.

See docs/reference/proof.md.
"""
