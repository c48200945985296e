title: "Figure 10: Synthetic Returns' gate on OrangeTree (a re-creation)"
seeds: 5
overrides: [env=orange_tree, backbone=synthrs, credit=none, updates=400]
presets: {paper: [updates=1500]}

conditions:
  sigmoid: {label: Sigmoid gate, overrides: [backbone.shaper.gate=sigmoid]}
  softmax: {label: "Softmax gate, as in Figure 4", overrides: [backbone.shaper.gate=softmax]}

panels:
  - {kind: curves}

claims:
  - claim: With a sigmoid gate, Synthetic Returns does not solve the task (a median final return of at most 6).
    check: final_return
    conditions: [sigmoid]
    at_most: 6
  - claim: The softmax gate does better (it gains at least 1.2x as much return).
    check: gain
    conditions: [softmax, sigmoid]
    at_least: 1.2
