# yaml-language-server: $schema=../.schemas/policy.json
revision: 1

# Gate 4. What no rule allows is denied. Deny beats review, which beats allow.
review:
  refund_needs_approval:
    when: command.action == "refund"
    message: a person must approve a refund

allow:
  anyone:
    when: true
