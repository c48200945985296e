# RMA with Temporal Value Transport.
defaults: [rma, _self_]

name: tvt
shaper:
  name: value_transport
  alpha: 0.9             # fraction of the value that is transported
  strength_threshold: 2  # only reads with a higher strength transport value
