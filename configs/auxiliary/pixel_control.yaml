# @package auxiliary.pixel_control
weight: 0.05       # weight of the loss
attach: recurrent  # representation that the loss trains
cells: 5           # grid cells along each side of the frame
discount: 0.9      # discount factor of the pixel-change returns
span: 20           # n of the n-step returns
