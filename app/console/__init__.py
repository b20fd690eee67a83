"""The web console: server-rendered pages over the same functions that the commands use."""
