"""The `api` role: the gates over HTTP. It makes no verdict of its own."""
