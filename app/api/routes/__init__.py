"""What the API offers. Each request has passed the guard."""
