# The paper's method. docs/method.md gives the equations.
name: conspec_eq2

prototypes: 8                          # number of prototypes H
projection: shared                     # shared (one MLP g for all prototypes) or per_prototype
projection_width: ${projection_width}  # width of both layers of g
projection_output_relu: false          # apply a ReLU to the output of g

success: rewarded              # rule: rewarded, top (highest returns), goal (is_success) or goal_or_top
ordinary_reward: 0             # with success=rewarded, a success has a reward above this
top_episodes: 2                # with success=top, successes per batch
buffer_size: 16                # capacity of the success buffer and of the failure buffer
store_every: 1                 # store every n-th success and every n-th failure
successes_per_batch: 2         # maximum successes stored per batch
failures_per_batch: null       # maximum failures stored per batch, sampled at random; null stores all
sample_size: null              # episodes sampled from each buffer per gradient step; null uses all
hold_policy_until_full: false  # skip policy updates until the success buffer is full

top_k: 1              # above 1, the mean of the top k scores replaces the maximum over time
alpha: 0.2            # α, the weight of the orthogonality term
beta: 1.0             # β, the weight of the whole loss
orthogonality: split  # each prototype's loss includes 1/H of that term (split) or all of it (whole)
softmax_scale: 100    # multiplies the scores before the softmax over time
lr: 2.0e-3            # Adam learning rate
adam_eps: 1.0e-5      # Adam ε

threshold: 0.6             # 𝒯, the success-failure score margin above which a prototype can freeze
freeze_after: 25           # consecutive gradient steps above the threshold before it freezes
freeze_on_absolute: false  # compute that margin from absolute peak scores

equation: 2          # intrinsic reward equation: 2 (peaks) or 3 (potential-based)
lam: 0.2             # λ, the weight of the intrinsic reward
score_floor: 0.6     # scores up to this give no intrinsic reward
peak_radius: 3       # equation 2 rewards a maximum within this many steps on either side
damp_plateaus: true  # reward only the first of consecutive tied peaks; false is the literal equation 2
pay_once: false      # make equation 2 reward only increases of the episode's maximum score
paying: all          # prototypes that give intrinsic reward: all or frozen
held_fixed: false    # with init_from, use the loaded prototypes at once and do not train them

when:
  preset=laptop:  # docs/departures.md gives the reasons for both
    credit: {prototypes: 16, hold_policy_until_full: true}
  env=key_to_door:
    credit:
      ordinary_reward: ${env.apple_reward}
  env=orange_tree,orange_tree_unity:
    credit: {lam: 0.5, sample_size: 8}
  env=atari:
    credit:
      lam: 0.5
      prototypes: 3
      success: top
      failures_per_batch: 2
      sample_size: 4
      top_k: 25
      hold_policy_until_full: false  # every batch has successes
  env=gymnasium:
    credit:
      success: goal_or_top
      hold_policy_until_full: false  # a success may require learning from smaller rewards first
      pay_once: true                 # where success ends the episode, equation 2 rewards never finishing
  backbone=rma,tvt:  # appendix A.1
    credit: {prototypes: 12}
  env=key_to_door backbone=rma credit=conspec_eq2 preset=laptop:
    credit: {lam: 4}  # RMA's scaled reward is 10 instead of PPO's 1, and its advantages are not normalised
