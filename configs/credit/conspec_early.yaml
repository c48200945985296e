# An extension of equation 2 for tasks in which random successes are rare. See docs/method.md.
defaults: [conspec_eq2, _self_]

name: conspec_early
imitation:             # behaviour cloning on the successes until their buffer is full; null disables it
  steps: 16            # gradient steps per update
  sample_size: 1024    # transitions per gradient step
  lr: 2.0e-3           # Adam learning rate
  entropy_weight: 0.3  # weight of the entropy bonus
  patience: 8          # updates without a success before cloning resumes; null never resumes it
head_start:            # extra prototype gradient steps in the first updates; null disables them
  updates: 30          # number of those updates
  steps: 5             # gradient steps in each of them, instead of 1

when:
  preset=laptop:
    credit: {hold_policy_until_full: false}
  env=key_to_door backbone=ppo preset=laptop:
    backbone: {lr: 2.0e-3}  # the tuned value for PPO and for equation 2 in the robustness figure
