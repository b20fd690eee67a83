# No source backs a refund. The order's row and the budgets bound it instead.
ignore:
  unclaimed: [amount_minor]
