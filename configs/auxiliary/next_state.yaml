# @package auxiliary.next_state
weight: 0.1
attach: recurrent
