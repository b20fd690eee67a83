ignore:
  # A person sees the date on the card before it is attached.
  unchecked: [due]
