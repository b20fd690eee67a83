"""Makes each command take effect once: the ledger, adapters, dispatch, confirmation and the relay."""
