# Feed-forward PPO for fully observable control tasks. docs/baselines.md compares it with Stable-Baselines3.
defaults: [ppo, _self_]

name: ppo_mlp
recurrent: false
epochs: 10
minibatches: 1
minibatch_steps: 256
value_weight: 5       # normalised values lie between -1 and 1, so their errors are small
entropy_weight: 0

when:
  preset=laptop:
    backbone: {lr: 1.0e-3}
  env=gymnasium:
    batch_size: 4     # episodes are long, and small batches give more updates per step
