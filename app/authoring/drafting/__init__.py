"""The first files of a new project or contract."""
