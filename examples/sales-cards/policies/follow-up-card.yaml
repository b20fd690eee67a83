revision: 1

lookups:
  account: {table: accounts, key: command.account}

deny:
  not_permitted:
    when: account == null || account.owner != person
    message: "'{person}' does not own {command.account}"

review:
  action_unconfirmed:
    when: true
    message: a person must confirm the action before an image is paid for

allow:
  owner:
    when: account.owner == person

approval:
  lookups:
    approver: {table: staff, key: reviewer}
  when: approver != null && approver.role == "manager"
  message: "'{reviewer}' is not a sales manager"
