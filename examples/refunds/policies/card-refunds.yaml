revision: 1

lookups:
  staff: {table: staff, key: person}

deny:
  not_permitted:
    when: staff == null || !(staff.role in ["agent", "lead"])
    message: "'{person}' may not refund orders"

review:
  over_refund_limit:
    when: command.amount > staff.refund_limit_minor
    message: "{command.amount} is above {person}'s limit of {staff.refund_limit_minor}"

allow:
  support_staff:
    when: staff != null

approval:
  lookups:
    approver: {table: staff, key: reviewer}
  when: approver != null && approver.role == "lead" && command.amount <= approver.refund_limit_minor
  message: only a lead whose own limit covers the amount may decide
