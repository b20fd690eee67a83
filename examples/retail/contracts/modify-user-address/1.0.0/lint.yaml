# The records bound these values. No source is asked to state them.
ignore:
  unclaimed: ["*"]
