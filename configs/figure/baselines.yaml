# Validation of the baseline implementations. Figure 11 validates Decision Transformer.
title: Each baseline against its control, on one key with paying apples
seeds: 5
# At the key, the exit reward is discounted to 0.1%, so only the baseline's credit assignment can propagate it.
overrides: [env.keys=1, env.apple_reward=1, credit=none, backbone.discount=0.92, stop_when_solved=true]

conditions:
  ppo: {label: PPO, overrides: [backbone=ppo, updates=600], presets: {paper: [updates=2000]}}
  synthrs:
    label: Synthetic Returns on PPO
    overrides: [backbone=synthrs, backbone.shaper.alpha=0.3, updates=600]
    presets: {paper: [updates=2000]}
  rma: {label: RMA, overrides: [backbone=rma, updates=1000], presets: {paper: [updates=5000]}}
  tvt: {label: TVT, overrides: [backbone=tvt, updates=1000], presets: {paper: [updates=5000]}}

panels:
  - {kind: solved}

claims:
  - claim: Synthetic Returns and TVT solve it (at least 80% of the seeds of each).
    check: solves
    conditions: [synthrs, tvt]
    at_least: 0.8
  - claim: Their controls, PPO and RMA, do not (at most 20% of the seeds of each).
    check: solves
    conditions: [ppo, rma]
    at_most: 0.2
