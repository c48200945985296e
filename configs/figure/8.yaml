title: "Figure 8: ConSpec on RMA, on the multi-key-to-door tasks"
seeds: 10
overrides: [backbone=rma, credit=conspec_eq2]

tuning:
  seeds: 3
  overrides: [stop_when_solved=true]

conditions:
  keys_2:
    label: "ConSpec on RMA, 2 keys"
    overrides: [env.keys=2, updates=600]
    presets: {paper: [updates=2000]}
    tuned_on: keys_2
    grid:
      - [credit.lam=0.2, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.92, skip_silent_batches=false]
      - [credit.lam=4, backbone.discount=0.92, skip_silent_batches=true]
      - [credit.lam=1, backbone.discount=0.99, skip_silent_batches=true]
      - [credit.lam=4, backbone.discount=0.99, skip_silent_batches=true]
  keys_3:
    label: "ConSpec on RMA, 3 keys"
    overrides: [env.keys=3, updates=900]
    presets: {paper: [updates=3000]}
    tuned_on: keys_2
  keys_4:
    label: "ConSpec on RMA, 4 keys"
    overrides: [env.keys=4, updates=1200]
    presets: {paper: [updates=5000]}
    tuned_on: keys_2

panels:
  - {kind: curves, title: RMA + ConSpec}

claims:
  - claim: On RMA too, ConSpec solves 2, 3 and 4 keys (at least 90% of the seeds on each).
    check: solves
    conditions: [keys_2, keys_3, keys_4]
    at_least: 0.9
