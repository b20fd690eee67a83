ignore:
  # The model proposes these from the schedule and the quotation. Rules and the policy bound them.
  unchecked: [requested_window.start, requested_window.end, quoted_cost.amount_minor]
