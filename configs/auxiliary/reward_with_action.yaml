# @package auxiliary.reward_with_action
weight: 1.0
attach: recurrent
