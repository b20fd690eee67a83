"""Walking a JSON Schema, and the shape of the values that it allows."""
