"""CEL expressions: how they are checked at load, what they can call, and how much effort they may take."""
