# @package _global_
# Appendix A.3.
preset: paper
skip_silent_batches: false  # true skips the policy update on a zero-reward batch
encoder: {name: impala, channels: 16, width: 256}  # the paper's encoder
projection_width: 100  # default size of ConSpec's projections
