"""Provider responses: how generation ended, and what it produced."""
