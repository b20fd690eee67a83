revision: 1

lookups:
  account: {table: accounts, key: command.account}

deny:
  not_permitted:
    when: account == null || account.owner != person
    message: "'{person}' does not own {command.account}"

review:
  card_unseen:
    when: true
    message: a person must look at {command.asset} before it is shown

allow:
  owner:
    when: account.owner == person

approval:
  lookups:
    approver: {table: staff, key: reviewer}
  when: approver != null && approver.role == "manager"
  message: "'{reviewer}' is not a sales manager"
