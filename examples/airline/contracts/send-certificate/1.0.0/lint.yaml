# The records bound these values. No source is asked to state them.
ignore:
  unclaimed: ["*"]
  # The airline's own tool takes dollars.
  float_money: [amount]
