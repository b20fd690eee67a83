count: 40
before:
  - budget set images 50000000 --tenant north
  # Enough for a few cards, so that the rest show an exhausted budget.
  - budget set images 600000 --tenant south
reviewers: [manager-1, manager-2, manager-3]
# The rest wait in the console.
approve: {follow-up-card: 16, card-attachment: 6}
# The CRM refuses this card, so it is no first thing to try there.
always: [-edited]
