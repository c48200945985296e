# @package auxiliary.curl
weight: 0.1       # weight of the loss
attach: encoder   # representation that the loss trains
sample_size: 128  # steps sampled per gradient step; their unique frames are contrasted
key_rate: 0.05    # update rate of the key encoder's moving average
shift: 0.05       # maximum shift of a large image, as a fraction of its side
noise: 0.03       # noise standard deviation for small images (in [0, 1]) and vectors
