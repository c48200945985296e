# @package auxiliary.value_replay
weight: 1.0        # weight of the loss
attach: recurrent  # representation that the loss trains
span: 20           # steps in a sequence
capacity: 100      # replay capacity in sequences; each update adds one per episode
sample_size: 8     # sequences per gradient step
