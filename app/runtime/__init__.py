"""The processes of `fivegate run`: a supervisor, and a worker for each role."""
