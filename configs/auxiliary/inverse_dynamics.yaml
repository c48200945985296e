# @package auxiliary.inverse_dynamics
weight: 0.1      # weight of the loss
attach: encoder  # representation that the loss trains
horizon: 1       # maximum steps between the two states
