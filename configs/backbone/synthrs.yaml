# PPO with Synthetic Returns (Raposo et al. 2021), as in appendix A.3. docs/baselines.md gives the equations.
defaults: [ppo, _self_]

name: synthrs
shaper:
  name: synthetic_returns
  width: ${projection_width}  # hidden width of the MLPs c, g and b
  gate: ${synthrs_gate}       # sigmoid, or softmax over an episode's steps
  alpha: 0.01                 # α in the shaped reward α c(s) + β r
  beta: 1.0                   # β in the shaped reward; appendix A.3's 0 removes the environment's reward
  two_stage: false            # regress b alone on the reward, and the gated sum on the residual
  detach_past: false          # stop the gradient of c at the encoder, as Raposo et al. do
  standardise_states: false   # normalise each feature over a batch's unique frames
  gate_start: 0               # initial bias of the gate
  loss_weight: 1.0e-4         # weight of the squared errors, which are summed over the batch
  lr: 2.0e-3                  # Adam learning rate
  adam_eps: 2.0e-4            # Adam ε

when:
  preset=laptop:  # with A.3's values, c does not detect the key after 800 updates; see docs/baselines.md
    backbone:
      shaper: {standardise_states: true, gate_start: -4, loss_weight: 1, lr: 1.0e-3, alpha: 0.03}
