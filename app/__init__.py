"""Five gates between a model's raw output and everything that acts on it."""
