"""Commands that start a deployment, feed it, and look at it."""
