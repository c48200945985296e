# An experiment that is not in the paper. Every collected episode counts, including those before the first success.
title: Can ConSpec start earlier?
seeds: 20
overrides: [credit=conspec_early, updates=1000, stop_when_solved=true]

conditions:
  early_4: {label: "Early, 4 keys"}
  eq2_4: {label: "Eq. 2, 4 keys", overrides: [credit=conspec_eq2, updates=1200]}
  ppo_4:  # with the hyperparameters that the robustness figure selects
    label: "Best-set PPO, 4 keys"
    overrides: [credit=none, backbone.gae_lambda=1.0, backbone.discount=0.999, backbone.lr=2e-3]

  early_6: {label: "Early, 6 keys", seeds: 5, overrides: [env.keys=6, updates=5000]}
  eq2_6: {label: "Eq. 2, 6 keys", seeds: 5, overrides: [env.keys=6, updates=5000, credit=conspec_eq2]}

  early_2: {label: "Early, 2 keys", seeds: 10, overrides: [env.keys=2]}
  eq2_2: {label: "Eq. 2, 2 keys", seeds: 10, overrides: [env.keys=2, credit=conspec_eq2]}
  early_3: {label: "Early, 3 keys", seeds: 10, overrides: [env.keys=3]}
  eq2_3: {label: "Eq. 2, 3 keys", seeds: 10, overrides: [env.keys=3, credit=conspec_eq2]}
  early_apples: {label: "Early, paying apples", seeds: 5, overrides: [env.keys=2, env.apple_reward=1, updates=400]}
  eq2_apples:
    label: "Eq. 2, paying apples"
    seeds: 5
    overrides: [env.keys=2, env.apple_reward=1, updates=400, credit=conspec_eq2]
  early_tree: {label: "Early, OrangeTree", seeds: 5, overrides: [env=orange_tree, updates=400]}
  eq2_tree: {label: "Eq. 2, OrangeTree", seeds: 5, overrides: [env=orange_tree, updates=400, credit=conspec_eq2]}

  whole: {label: "Early, whole", seeds: 10}
  no_imitation: {label: No imitation, seeds: 10, overrides: [credit.imitation=null]}
  no_return: {label: No return to imitation, seeds: 10, overrides: [credit.imitation.patience=null]}
  no_return_6: {label: "No return, 6 keys", seeds: 5, overrides: [env.keys=6, updates=2000, credit.imitation.patience=null]}
  no_head_start: {label: No head start, seeds: 10, overrides: [credit.head_start=null]}
  low_rate: {label: "Eq. 2's learning rate", seeds: 10, overrides: [backbone.lr=7e-4]}
  # With λ = 0 the prototypes have no effect, so one is sufficient.
  no_conspec:
    label: No ConSpec
    seeds: 5
    overrides: [credit.lam=0, credit.prototypes=1, credit.head_start=null, updates=400]
  no_conspec_best:
    label: "No ConSpec, best-set PPO"
    seeds: 10
    overrides: [credit.lam=0, credit.prototypes=1, credit.head_start=null, backbone.gae_lambda=1.0, backbone.discount=0.999]

panels:
  - {kind: solved, title: 4 and 6 keys, conditions: [early_4, eq2_4, ppo_4, early_6, no_return_6, eq2_6]}
  - kind: solved
    title: Other tasks
    conditions: [early_2, eq2_2, early_3, eq2_3, early_apples, eq2_apples, early_tree, eq2_tree]
  - kind: solved
    title: Ablations, on 4 keys
    conditions: [whole, no_imitation, no_return, no_head_start, low_rate, no_conspec, no_conspec_best]

claims:
  - {claim: Every seed solves 4 keys within 1000 updates., check: solves, conditions: [early_4], at_least: 1}
  - {claim: "It needs at most half of equation 2's updates.", conditions: [early_4, eq2_4], at_most: 0.5, <<: &ratio {check: ratio, measure: updates_to_solve}}
  - {claim: "It needs at most a third of the best-set PPO's.", conditions: [early_4, ppo_4], at_most: 0.3334, <<: *ratio}
  - {claim: At least 80% of the seeds solve 6 keys., check: solves, conditions: [early_6], at_least: 0.8}
  # The non-inferiority margin is 10%.
  - {claim: "It is no slower than equation 2 on 2 keys (within 10%).", conditions: [early_2, eq2_2], at_most: 1.1, <<: *ratio}
  - {claim: Nor on 3 keys., conditions: [early_3, eq2_3], at_most: 1.1, <<: *ratio}
  - {claim: Nor with paying apples., conditions: [early_apples, eq2_apples], at_most: 1.1, <<: *ratio}
  - {claim: Nor on OrangeTree., conditions: [early_tree, eq2_tree], at_most: 1.1, <<: *ratio}
  - {claim: "ConSpec earns its place: the best-set PPO with the same imitation needs 1.2x the updates.", conditions: [no_conspec_best, whole], at_least: 1.2, <<: *ratio}
