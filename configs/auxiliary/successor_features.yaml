# @package auxiliary.successor_features
weight: 0.1        # weight of the loss
attach: recurrent  # representation that the loss trains
heads: 16          # successor features
link_weight: 1     # weight of the regression on the return
