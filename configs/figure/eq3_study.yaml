# A sensitivity analysis of equation 3. It selects no hyperparameters: Figure 9 keeps the paper's λ and GAE.
title: What equation 3 depends on (2 keys)
seeds: 3
overrides: [credit=conspec_eq3, env.keys=2, updates=400, stop_when_solved=true]
presets: {paper: [updates=1000]}

conditions:
  printed: {label: "As in Figure 9: λ 1, GAE 0.95"}
  weak: {label: λ 0.2, overrides: [credit.lam=0.2]}
  strong: {label: λ 5, overrides: [credit.lam=5]}
  short: {label: GAE 0.8, overrides: [backbone.gae_lambda=0.8]}
  plain: {label: GAE 1, overrides: [backbone.gae_lambda=1]}
  no_critic: {label: Critic untrained, overrides: [backbone.value_weight=0]}
  ppo_plain: {label: "PPO alone, GAE 1", overrides: [credit=none, backbone.gae_lambda=1]}
  ppo_no_critic: {label: "PPO alone, critic untrained", overrides: [credit=none, backbone.value_weight=0]}

panels:
  - {kind: solved}
