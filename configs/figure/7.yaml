title: "Figure 7: every method on one key"
seeds: 10
overrides: [env.keys=1]

tuning:
  seeds: 3
  overrides: [updates=700, stop_when_solved=true]
  presets: {paper: [updates=5000]}

conditions:
  conspec:
    label: ConSpec on PPO
    overrides: [backbone=ppo, credit=conspec_eq2, updates=400]
    presets: {paper: [updates=1000]}
  synthrs:
    label: Synthetic Returns on PPO
    overrides: [backbone=synthrs, credit=none, updates=400]
    presets: {paper: [updates=1000]}
    tuned_on: synthrs
    grid:
      - [backbone.shaper.alpha=0.01, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.03, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=false]
      - [backbone.shaper.alpha=0.3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=true, backbone.lr=2e-3]
  ppo:
    label: PPO
    overrides: [backbone=ppo, credit=none, updates=400]
    presets: {paper: [updates=1000]}
  conspec_rma:
    label: ConSpec on RMA
    overrides: [backbone=rma, credit=conspec_eq2, updates=400]
    presets: {paper: [updates=5000]}
    tuned_on: conspec_rma
    grid:
      - [credit.lam=0.2, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.92, skip_silent_batches=false]
      - [credit.lam=4, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.99, skip_silent_batches=true]
      - [credit.lam=4, backbone.discount=0.99, skip_silent_batches=true]
  tvt:
    label: TVT
    overrides: [backbone=tvt, credit=none, updates=400]
    presets: {paper: [updates=5000]}
    tuned_on: tvt
    grid:
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=false]
      - [backbone.shaper.alpha=0.3, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=1.2e-2, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.96, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=1.0, backbone.lr=6e-3, skip_silent_batches=true]
  rma:
    label: RMA
    overrides: [backbone=rma, credit=none, updates=400]
    presets: {paper: [updates=5000]}
    tuned_on: rma
    grid:
      - [backbone.discount=0.92, skip_silent_batches=true]
      - [backbone.discount=0.92, skip_silent_batches=false]
      - [backbone.discount=0.99, skip_silent_batches=true]
      - [backbone.discount=0.99, skip_silent_batches=false]
      - [backbone.discount=1.0, skip_silent_batches=true]
      - [backbone.discount=1.0, skip_silent_batches=false]

panels:
  - {kind: curves, title: (a) On PPO, conditions: [conspec, synthrs, ppo]}
  - {kind: curves, title: (b) On RMA, conditions: [conspec_rma, tvt, rma]}

claims:
  - claim: Synthetic Returns solves one key (at least 80% of the seeds).
    check: solves
    conditions: [synthrs]
    at_least: 0.8
  - claim: TVT solves one key (at least 80% of the seeds).
    check: solves
    conditions: [tvt]
    at_least: 0.8
  - claim: ConSpec solves one key on PPO and on RMA (at least 90% of the seeds on each).
    check: solves
    conditions: [conspec, conspec_rma]
    at_least: 0.9
