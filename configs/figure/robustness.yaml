title: How much of ConSpec's lead survives tuning PPO? (4 keys)
seeds: 5
overrides: [env.keys=4, updates=2000, stop_when_solved=true]
presets: {paper: [updates=5000]}

# Each tuned condition uses the point of this shared grid with the fewest updates to solve.
tuning:
  seeds: 3
  overrides: [updates=1500]
  presets: {paper: [updates=4000]}
  grid:
    - [backbone.gae_lambda=0.95, backbone.discount=0.99, backbone.lr=7e-4]
    - [backbone.gae_lambda=0.95, backbone.discount=0.99, backbone.lr=2e-3]
    - [backbone.gae_lambda=1.0, backbone.discount=0.99, backbone.lr=7e-4]
    - [backbone.gae_lambda=1.0, backbone.discount=0.99, backbone.lr=2e-3]
    - [backbone.gae_lambda=1.0, backbone.discount=0.999, backbone.lr=7e-4]
    - [backbone.gae_lambda=1.0, backbone.discount=0.999, backbone.lr=2e-3]

conditions:
  ppo: {label: PPO, overrides: [credit=none], tuned_on: ppo}
  conspec: {label: ConSpec, overrides: [credit=conspec_eq2], tuned_on: conspec}
  bare: {label: "ConSpec, bare eq. 2", overrides: [credit=conspec_eq2, credit.damp_plateaus=false], tuned_on: conspec}
  ppo_long: {label: "PPO, wait 135", overrides: [credit=none, env.wait=135], tuned_on: ppo_long}
  conspec_long: {label: "ConSpec, wait 135", overrides: [credit=conspec_eq2, env.wait=135], tuned_on: conspec_long}
  # The laptop preset skips ConSpec's policy updates until its buffer is full, while tuned PPO already learns.
  added:
    label: ConSpec on tuned PPO, not held
    overrides: [credit=conspec_eq2, credit.hold_policy_until_full=false]
    tuned_on: ppo
  added_long:
    label: ConSpec on tuned PPO, not held, wait 135
    overrides: [credit=conspec_eq2, credit.hold_policy_until_full=false, env.wait=135]
    tuned_on: ppo_long

panels:
  - {kind: solved, title: "Waiting 45 steps, as in the paper", conditions: [ppo, conspec, bare, added]}
  - {kind: solved, title: Waiting 135 steps, conditions: [ppo_long, conspec_long, added_long]}

claims:
  - claim: Even when tuned, PPO alone does not solve 4 keys (at most 20% of the seeds).
    check: solves
    conditions: [ppo]
    at_most: 0.2
  - claim: With both tuned, ConSpec is quicker (PPO's median needs at least 1.5x as many updates).
    check: ratio
    measure: updates_to_solve
    conditions: [ppo, conspec]
    at_least: 1.5
  - claim: The same holds with waiting rooms three times as long.
    check: ratio
    measure: updates_to_solve
    conditions: [ppo_long, conspec_long]
    at_least: 1.5
  - claim: Equation 2 as printed, without damping, solves 4 keys (at least 80% of the seeds).
    check: solves
    conditions: [bare]
    at_least: 0.8
