revision: 1

lookups:
  staff: {table: actors, key: person}
  delegation: {table: delegations, key: [actor, subject]}

deny:
  not_delegated:
    when: subject != null && delegation == null
    message: "{actor} may not act for {subject}"
  not_permitted:
    when: staff == null || staff.site != command.site || !(staff.role in ["technician", "supervisor"])
    message: "'{person}' is not a technician or supervisor of {command.site}"

review:
  needs_supervisor:
    when: staff.role != "supervisor" && (command.action == "shutdown" || command.severity == "critical")
    message: >-
      {command.action == "shutdown" ? "a shutdown" : "a critical finding"} needs a supervisor,
      and {person} is a {staff.role}
  over_approval_limit:
    when: command.cost != null && command.cost.amount_minor > staff.approval_limit_minor
    message: the cost of {command.cost.amount_minor} is above {person}'s limit of {staff.approval_limit_minor}

allow:
  site_staff:
    when: staff.site == command.site

approval:
  lookups:
    approver: {table: actors, key: reviewer}
  when: >-
    approver != null && approver.role == "supervisor" && approver.site == command.site
    && (command.cost == null || command.cost.amount_minor <= approver.approval_limit_minor)
  message: "{reviewer} is not a supervisor of {command.site} whose limit covers the cost"
  expires: 24h
