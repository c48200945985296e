# @package auxiliary.reward
weight: 1.0        # weight of the loss
attach: recurrent  # representation that the loss trains
