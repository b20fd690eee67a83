# A bare response has no sources for a claim to cite.
ignore:
  unclaimed: [command]
