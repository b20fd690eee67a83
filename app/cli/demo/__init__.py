"""`fivegate demo`: an example project on a broker of its own, in a folder that is then thrown away."""

from fivegate.cli.demo.command import demo

__all__ = ["demo"]
