# Gymnasium's MuJoCo tasks.
defaults: [gymnasium, _self_]

id: Hopper-v5  # any MuJoCo id
