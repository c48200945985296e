# @package auxiliary.skewed_reward
weight: 0.1      # weight of the loss
attach: encoder  # representation that the loss trains
frames: 3        # consecutive states in the classifier's input
