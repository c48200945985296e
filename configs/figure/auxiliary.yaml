title: Does an ordinary auxiliary objective do what ConSpec does? (2 keys, waiting 10)
seeds: 5
# By update 160, PPO alone reaches about half of the maximum return.
overrides: [env.keys=2, env.wait=10, credit=none, updates=160, keep_every=20]
presets: {paper: [updates=400, keep_every=50]}

tuning: {seeds: 3}

conditions:
  ppo: {label: PPO alone}
  conspec:
    label: ConSpec
    overrides: [credit=conspec_eq2]
    tuned_on: conspec
    grid: [[credit.lam=0.05], [credit.lam=0.2], [credit.lam=0.8]]
  unheld:  # the laptop preset skips ConSpec's policy updates for half of this budget
    label: ConSpec, not held
    overrides: [credit=conspec_eq2, credit.hold_policy_until_full=false]
    tuned_on: conspec
  pixel_control:
    label: Pixel control
    overrides: [auxiliary=pixel_control]
    tuned_on: pixel_control
    grid:
      - [auxiliary.pixel_control.weight=0.005]
      - [auxiliary.pixel_control.weight=0.05]
      - [auxiliary.pixel_control.weight=0.5]
  skewed_reward:
    label: Skewed reward
    overrides: [auxiliary=skewed_reward]
    tuned_on: skewed_reward
    grid:
      - [auxiliary.skewed_reward.weight=0.01]
      - [auxiliary.skewed_reward.weight=0.1]
      - [auxiliary.skewed_reward.weight=1]
  value_replay:
    label: Value replay
    overrides: [auxiliary=value_replay]
    tuned_on: value_replay
    grid:
      - [auxiliary.value_replay.weight=0.1]
      - [auxiliary.value_replay.weight=1]
      - [auxiliary.value_replay.weight=10]
  unreal:
    label: UNREAL
    overrides: [auxiliary=unreal]
    tuned_on: unreal
    grid:
      - [auxiliary.pixel_control.weight=0.005, auxiliary.skewed_reward.weight=0.01, auxiliary.value_replay.weight=0.1]
      - [auxiliary.pixel_control.weight=0.05, auxiliary.skewed_reward.weight=0.1, auxiliary.value_replay.weight=1]
      - [auxiliary.pixel_control.weight=0.5, auxiliary.skewed_reward.weight=1, auxiliary.value_replay.weight=10]
  input_reconstruction:
    label: Input reconstruction
    overrides: [auxiliary=input_reconstruction]
    tuned_on: input_reconstruction
    grid:
      - [auxiliary.input_reconstruction.weight=0.1]
      - [auxiliary.input_reconstruction.weight=1]
      - [auxiliary.input_reconstruction.weight=10]
  delta_reconstruction:
    label: Delta reconstruction
    overrides: [auxiliary=delta_reconstruction]
    tuned_on: delta_reconstruction
    grid:
      - [auxiliary.delta_reconstruction.weight=0.1]
      - [auxiliary.delta_reconstruction.weight=1]
      - [auxiliary.delta_reconstruction.weight=10]
  next_state:
    label: Next state
    overrides: [auxiliary=next_state]
    tuned_on: next_state
    grid:
      - [auxiliary.next_state.weight=0.01]
      - [auxiliary.next_state.weight=0.1]
      - [auxiliary.next_state.weight=1]
  next_state_delta:
    label: Next state's delta
    overrides: [auxiliary=next_state_delta]
    tuned_on: next_state_delta
    grid:
      - [auxiliary.next_state_delta.weight=0.01]
      - [auxiliary.next_state_delta.weight=0.1]
      - [auxiliary.next_state_delta.weight=1]
  reward:
    label: Reward
    overrides: [auxiliary=reward]
    tuned_on: reward
    grid:
      - [auxiliary.reward.weight=0.1]
      - [auxiliary.reward.weight=1]
      - [auxiliary.reward.weight=10]
  reward_with_action:
    label: Reward with action
    overrides: [auxiliary=reward_with_action]
    tuned_on: reward_with_action
    grid:
      - [auxiliary.reward_with_action.weight=0.1]
      - [auxiliary.reward_with_action.weight=1]
      - [auxiliary.reward_with_action.weight=10]
  deep_mdp:
    label: DeepMDP
    overrides: [auxiliary=deep_mdp]
    tuned_on: deep_mdp
    grid:
      - [auxiliary.deep_mdp.weight=0.01]
      - [auxiliary.deep_mdp.weight=0.1]
      - [auxiliary.deep_mdp.weight=1]
  inverse_dynamics:
    label: Inverse dynamics
    overrides: [auxiliary=inverse_dynamics]
    tuned_on: inverse_dynamics
    grid:
      - [auxiliary.inverse_dynamics.weight=0.01]
      - [auxiliary.inverse_dynamics.weight=0.1]
      - [auxiliary.inverse_dynamics.weight=1]
  multi_step_inverse:
    label: Multi-step inverse
    overrides: [auxiliary=multi_step_inverse]
    tuned_on: multi_step_inverse
    grid:
      - [auxiliary.multi_step_inverse.weight=0.01]
      - [auxiliary.multi_step_inverse.weight=0.1]
      - [auxiliary.multi_step_inverse.weight=1]
  successor_features:
    label: Successor features
    overrides: [auxiliary=successor_features]
    tuned_on: successor_features
    grid:
      - [auxiliary.successor_features.weight=0.01]
      - [auxiliary.successor_features.weight=0.1]
      - [auxiliary.successor_features.weight=1]
  cumulant_values:
    label: Cumulant values
    overrides: [auxiliary=cumulant_values]
    tuned_on: cumulant_values
    grid:
      - [auxiliary.cumulant_values.weight=0.01]
      - [auxiliary.cumulant_values.weight=0.1]
      - [auxiliary.cumulant_values.weight=1]
  cumulant_policies:
    label: Cumulant policies
    overrides: [auxiliary=cumulant_policies]
    tuned_on: cumulant_policies
    grid:
      - [auxiliary.cumulant_policies.weight=0.01]
      - [auxiliary.cumulant_policies.weight=0.1]
      - [auxiliary.cumulant_policies.weight=1]
  past_policies:
    label: Past policies
    overrides: [auxiliary=past_policies]
    tuned_on: past_policies
    grid:
      - [auxiliary.past_policies.weight=0.01]
      - [auxiliary.past_policies.weight=0.1]
      - [auxiliary.past_policies.weight=1]
  curl:
    label: CURL
    overrides: [auxiliary=curl]
    tuned_on: curl
    grid:
      - [auxiliary.curl.weight=0.01]
      - [auxiliary.curl.weight=0.1]
      - [auxiliary.curl.weight=1]

  # Each representation, frozen, with reinitialised heads and a longer env.wait.
  ppo_frozen: {label: "PPO alone, frozen", takes: {init_from: ppo}, overrides: &frozen [freeze_representation=true, env.wait=20]}
  conspec_frozen: {label: "ConSpec, frozen", takes: {init_from: conspec}, overrides: *frozen}
  unheld_frozen: {label: "ConSpec, not held, frozen", takes: {init_from: unheld}, overrides: *frozen}
  pixel_control_frozen: {label: "Pixel control, frozen", takes: {init_from: pixel_control}, overrides: *frozen}
  skewed_reward_frozen: {label: "Skewed reward, frozen", takes: {init_from: skewed_reward}, overrides: *frozen}
  value_replay_frozen: {label: "Value replay, frozen", takes: {init_from: value_replay}, overrides: *frozen}
  unreal_frozen: {label: "UNREAL, frozen", takes: {init_from: unreal}, overrides: *frozen}
  input_reconstruction_frozen: {label: "Input reconstruction, frozen", takes: {init_from: input_reconstruction}, overrides: *frozen}
  delta_reconstruction_frozen: {label: "Delta reconstruction, frozen", takes: {init_from: delta_reconstruction}, overrides: *frozen}
  next_state_frozen: {label: "Next state, frozen", takes: {init_from: next_state}, overrides: *frozen}
  next_state_delta_frozen: {label: "Next state's delta, frozen", takes: {init_from: next_state_delta}, overrides: *frozen}
  reward_frozen: {label: "Reward, frozen", takes: {init_from: reward}, overrides: *frozen}
  reward_with_action_frozen: {label: "Reward with action, frozen", takes: {init_from: reward_with_action}, overrides: *frozen}
  deep_mdp_frozen: {label: "DeepMDP, frozen", takes: {init_from: deep_mdp}, overrides: *frozen}
  inverse_dynamics_frozen: {label: "Inverse dynamics, frozen", takes: {init_from: inverse_dynamics}, overrides: *frozen}
  multi_step_inverse_frozen: {label: "Multi-step inverse, frozen", takes: {init_from: multi_step_inverse}, overrides: *frozen}
  successor_features_frozen: {label: "Successor features, frozen", takes: {init_from: successor_features}, overrides: *frozen}
  cumulant_values_frozen: {label: "Cumulant values, frozen", takes: {init_from: cumulant_values}, overrides: *frozen}
  cumulant_policies_frozen: {label: "Cumulant policies, frozen", takes: {init_from: cumulant_policies}, overrides: *frozen}
  past_policies_frozen: {label: "Past policies, frozen", takes: {init_from: past_policies}, overrides: *frozen}
  curl_frozen: {label: "CURL, frozen", takes: {init_from: curl}, overrides: *frozen}

panels:
  - kind: ranking
    title: Learning
    conditions: &trained [ppo, conspec, unheld, pixel_control, skewed_reward, value_replay, unreal, input_reconstruction,
      delta_reconstruction, next_state, next_state_delta, reward, reward_with_action, deep_mdp,
      inverse_dynamics, multi_step_inverse, successor_features, cumulant_values, cumulant_policies,
      past_policies, curl]
  - {kind: probe, title: The value-improvement path, conditions: *trained}
  - kind: ranking
    title: Transfer to waiting 20
    measure: final_return
    conditions: [ppo_frozen, conspec_frozen, unheld_frozen, pixel_control_frozen, skewed_reward_frozen, value_replay_frozen,
      unreal_frozen, input_reconstruction_frozen, delta_reconstruction_frozen, next_state_frozen,
      next_state_delta_frozen, reward_frozen, reward_with_action_frozen, deep_mdp_frozen,
      inverse_dynamics_frozen, multi_step_inverse_frozen, successor_features_frozen,
      cumulant_values_frozen, cumulant_policies_frozen, past_policies_frozen, curl_frozen]
  - {kind: curves, title: ConSpec, conditions: [ppo, conspec, unheld]}
  - {kind: curves, title: Pixel control, conditions: [ppo, conspec, pixel_control]}
  - {kind: curves, title: Skewed reward, conditions: [ppo, conspec, skewed_reward]}
  - {kind: curves, title: Value replay, conditions: [ppo, conspec, value_replay]}
  - {kind: curves, title: UNREAL, conditions: [ppo, conspec, unreal]}
  - {kind: curves, title: Input reconstruction, conditions: [ppo, conspec, input_reconstruction]}
  - {kind: curves, title: Delta reconstruction, conditions: [ppo, conspec, delta_reconstruction]}
  - {kind: curves, title: Next state, conditions: [ppo, conspec, next_state]}
  - {kind: curves, title: Next state's delta, conditions: [ppo, conspec, next_state_delta]}
  - {kind: curves, title: Reward, conditions: [ppo, conspec, reward]}
  - {kind: curves, title: Reward with action, conditions: [ppo, conspec, reward_with_action]}
  - {kind: curves, title: DeepMDP, conditions: [ppo, conspec, deep_mdp]}
  - {kind: curves, title: Inverse dynamics, conditions: [ppo, conspec, inverse_dynamics]}
  - {kind: curves, title: Multi-step inverse, conditions: [ppo, conspec, multi_step_inverse]}
  - {kind: curves, title: Successor features, conditions: [ppo, conspec, successor_features]}
  - {kind: curves, title: Cumulant values, conditions: [ppo, conspec, cumulant_values]}
  - {kind: curves, title: Cumulant policies, conditions: [ppo, conspec, cumulant_policies]}
  - {kind: curves, title: Past policies, conditions: [ppo, conspec, past_policies]}
  - {kind: curves, title: CURL, conditions: [ppo, conspec, curl]}
