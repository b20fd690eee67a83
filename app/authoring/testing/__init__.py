"""`fivegate contract test`: a contract's own cases, and those that derive from them."""
