title: "Figure 2d: Synthetic Returns and TVT on the multi-key-to-door tasks"
seeds: 10
overrides: [credit=none, updates=1200]  # the longest budget of Figure 2c
presets: {paper: [updates=4000]}

tuning:
  seeds: 3
  overrides: [updates=600, stop_when_solved=true]
  presets: {paper: [updates=2000]}

conditions:
  synthrs_2:
    label: "Synthetic Returns, 2 keys"
    overrides: [backbone=synthrs, env.keys=2]
    tuned_on: synthrs_2
    grid:
      - [backbone.shaper.alpha=0.01, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.03, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=false]
      - [backbone.shaper.alpha=0.3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.1, skip_silent_batches=true, backbone.lr=2e-3]
  synthrs_3:
    label: "Synthetic Returns, 3 keys"
    overrides: [backbone=synthrs, env.keys=3]
    tuned_on: synthrs_2
  synthrs_4:
    label: "Synthetic Returns, 4 keys"
    overrides: [backbone=synthrs, env.keys=4]
    tuned_on: synthrs_2
  tvt_2:
    label: "TVT, 2 keys"
    overrides: [backbone=tvt, env.keys=2]
    tuned_on: tvt_2
    grid:
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=false]
      - [backbone.shaper.alpha=0.3, backbone.discount=0.92, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.92, backbone.lr=1.2e-2, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=0.96, backbone.lr=6e-3, skip_silent_batches=true]
      - [backbone.shaper.alpha=0.9, backbone.discount=1.0, backbone.lr=6e-3, skip_silent_batches=true]
  tvt_3:
    label: "TVT, 3 keys"
    overrides: [backbone=tvt, env.keys=3]
    tuned_on: tvt_2
  tvt_4:
    label: "TVT, 4 keys"
    overrides: [backbone=tvt, env.keys=4]
    tuned_on: tvt_2
  tvt_printed:
    label: "TVT untuned (γ 0.92), 2 keys"
    overrides: [backbone=tvt, env.keys=2]

panels:
  - {kind: curves, title: Synthetic Returns on PPO, conditions: [synthrs_2, synthrs_3, synthrs_4]}
  - {kind: curves, title: TVT, conditions: [tvt_2, tvt_3, tvt_4, tvt_printed]}

claims:
  - claim: Synthetic Returns collapses as keys are added (at most 20% of the seeds solve 3 keys, or 4).
    check: solves
    conditions: [synthrs_3, synthrs_4]
    at_most: 0.2
  - claim: TVT collapses as keys are added (at most 20% of the seeds solve 3 keys, or 4).
    check: solves
    conditions: [tvt_3, tvt_4]
    at_most: 0.2
  - claim: With the paper's discount and no tuning, TVT already collapses on 2 keys (at most 20% of the seeds solve).
    check: solves
    conditions: [tvt_printed]
    at_most: 0.2
