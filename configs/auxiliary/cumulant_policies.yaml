# @package auxiliary.cumulant_policies
weight: 0.1        # weight of the loss
attach: recurrent  # representation that the loss trains
heads: 8           # random cumulants
