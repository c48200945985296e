# @package _global_
# The paper's tasks and batch, with small networks and optimiser settings to suit them (see the options' `when` blocks).
preset: laptop
skip_silent_batches: true  # true skips the policy update on a zero-reward batch
