# @package auxiliary.deep_mdp
weight: 0.1        # weight of the loss
attach: recurrent  # representation that the loss trains
