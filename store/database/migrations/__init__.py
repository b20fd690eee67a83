"""The history of our tables, for Alembic. `docs/reference/effects.md` has the rules for adding to it."""
