title: "Figure 11: Decision Transformer and ConSpec on one key"
seeds: 10
overrides: [env.keys=1]

tuning:
  seeds: 3
  overrides: [stop_when_solved=true]

conditions:
  random:
    label: "DT, random episodes"
    overrides: [backbone=decision_transformer, credit=none, updates=60, backbone.data=random]
    presets: {paper: [updates=200]}
    tuned_on: random
    grid:
      - [backbone.lr=1e-3, backbone.overhanging_windows=false]
      - [backbone.lr=1e-3, backbone.overhanging_windows=true]
      - [backbone.lr=2e-3, backbone.overhanging_windows=false]
      - [backbone.lr=2e-3, backbone.overhanging_windows=true]
      - [backbone.lr=5e-3, backbone.overhanging_windows=false]
      - [backbone.lr=5e-3, backbone.overhanging_windows=true]
  successes:
    label: "DT, their successes only"
    overrides: [backbone=decision_transformer, credit=none, updates=60, backbone.data=successes]
    presets: {paper: [updates=200]}
    tuned_on: random
  constrained:
    label: "DT, constrained actions"
    overrides: [backbone=decision_transformer, credit=none, updates=60, backbone.data=constrained]
    presets: {paper: [updates=200]}
    tuned_on: random
  near_optimal:
    label: "DT, near-optimal episodes"
    overrides: [backbone=decision_transformer, credit=none, updates=60]
    presets: {paper: [updates=200]}
    takes: {backbone.data: conspec}
    tuned_on: random
  conspec:
    label: ConSpec on PPO
    overrides: [backbone=ppo, credit=conspec_eq2, updates=400]
    presets: {paper: [updates=1000]}

panels:
  - {kind: curves, title: "Decision Transformer, by data set", conditions: [random, successes, constrained, near_optimal]}
  - {kind: curves, title: "By experience, the data set included", x: env_steps}

claims:
  - claim: Decision Transformer does poorly on random episodes (a median final return of at most 5 out of 10).
    check: final_return
    conditions: [random]
    at_most: 5
  - claim: It does poorly on the successful ones among them too (at most 5).
    check: final_return
    conditions: [successes]
    at_most: 5
  - claim: It solves the task from constrained and from near-optimal episodes (at least 80% of the seeds on each).
    check: solves
    conditions: [constrained, near_optimal]
    at_least: 0.8
  - claim: ConSpec solves it from scratch (at least 90% of the seeds).
    check: solves
    conditions: [conspec]
    at_least: 0.9
