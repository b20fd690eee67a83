"""The action keys that the effect gate holds: their topic, and each worker's copy on disk."""
