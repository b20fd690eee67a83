"""`python -m fivegate.cli` is `fivegate`."""

from fivegate.cli.main import main

main()
