"""Tools for those who write contracts: starting, linting, testing and probing them."""
