# @package auxiliary.multi_step_inverse
weight: 0.1      # weight of the loss
attach: encoder  # representation that the loss trains
horizon: 5       # maximum steps between the two states
