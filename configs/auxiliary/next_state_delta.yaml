# @package auxiliary.next_state_delta
weight: 0.1        # weight of the loss
attach: recurrent  # representation that the loss trains
