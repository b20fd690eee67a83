"""The parts of `Tools`, the client for an agent's tool calls."""
