"""A copy of the topics in the database, and what people learn from it: counts, traces and replays."""
