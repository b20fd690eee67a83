description: Just the bags beyond the allowance are paid for. The contract names the `user`, `trip` and `party`.

let:
  allowance: >
    {
      "regular": {"basic_economy": 0, "economy": 1, "business": 2},
      "silver":  {"basic_economy": 1, "economy": 2, "business": 3},
      "gold":    {"basic_economy": 2, "economy": 3, "business": 3}
    }
  free_bags: party * allowance[user.membership][trip.cabin]
  paid_bags: math.greatest(value.total_baggages - free_bags, 0)
  bag_fee: 50

rules:
  bag_allowance:
    when: user != null
    require: value.nonfree_baggages == paid_bags
    message: "{free_bags} bags are free, so nonfree_baggages must be {paid_bags}"
