revision: 1

lookups:
  clerk: {table: clerks, key: person}

allow:
  clerks:
    when: clerk != null
