title: "Figure 4: OrangeTree (a re-creation)"
seeds: 5
overrides: [env=orange_tree, updates=400]
presets: {paper: [updates=1500]}

conditions:
  conspec: {label: ConSpec on PPO, overrides: [credit=conspec_eq2]}
  synthrs: {label: Synthetic Returns on PPO, overrides: [backbone=synthrs, credit=none]}
  ppo: {label: PPO, overrides: [credit=none]}
  plain: {label: "PPO, plain returns", overrides: [credit=none, backbone.gae_lambda=1]}  # lets PPO solve key-to-door

panels:
  - {kind: prototypes, conditions: [conspec]}
  - {kind: curves}

claims:
  - claim: ConSpec learns the task (a median final return of at least 8 out of 10).
    check: final_return
    conditions: [conspec]
    at_least: 8
  - claim: PPO and Synthetic Returns find it difficult (at most 6; picking an object blindly earns 5).
    check: final_return
    conditions: [ppo, synthrs]
    at_most: 6
  - claim: Some prototype's best match is in the stage where the object is picked up (in 80% of the successes).
    check: prototypes_cover
    conditions: [conspec]
    stages: [[0, 14]]
    share: 0.8
    at_least: 1
