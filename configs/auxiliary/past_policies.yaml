# @package auxiliary.past_policies
weight: 0.1        # weight of the loss
attach: recurrent  # representation that the loss trains
heads: 8           # policy snapshots
interval: 10       # updates between snapshots
