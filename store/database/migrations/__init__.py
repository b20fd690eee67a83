"""The history of our tables, for Alembic. `docs/effects.md` has the rules for adding to it."""
