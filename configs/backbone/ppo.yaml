# Recurrent PPO, as in appendix A.3.
name: ppo
width: 512            # GRU hidden size
recurrent: true       # false replaces the GRU with a feed-forward layer, so the agent has no memory
lr: 2.0e-4            # Adam learning rate
adam_eps: 1.0e-5      # Adam ε
discount: 0.99        # discount factor γ
gae_lambda: 0.95      # GAE λ; 1 gives Monte Carlo returns
clip: 0.08            # clipping range of the probability ratio and of the value
value_weight: 0.5     # weight of the value loss
entropy_weight: 0.02  # weight of the entropy bonus, except for Box actions
continuous_entropy_weight: 0  # weight of the entropy bonus for Box actions
max_grad_norm: 0.5    # gradient norm clipping threshold
epochs: 4             # passes over each batch
minibatches: 4        # minibatches of whole episodes per epoch
minibatch_steps: null  # adds minibatches to keep them near this size; with recurrent=false, they split episodes
reward_scale: 0.1     # multiplies the rewards for training; logged returns are unscaled

when:
  preset=laptop:
    backbone: {width: 64, lr: 7.0e-4, clip: 0.2}
