"""The `sql` adapter: a command is one transaction in the user's own database."""
