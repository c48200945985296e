# The paper does not name its nine games, so this project selected them. The laptop preset trains on the two with
# PPO's largest improvement within 30 updates, of four evaluated on seed 1000.
title: "Figure 3: does ConSpec hurt PPO on Atari?"
seeds: 5
overrides: [env=atari, updates=55]
presets: {paper: [updates=1000]}

conditions:
  ms_pacman_ppo: {label: "Ms. Pac-Man: PPO", overrides: [env.game=ms_pacman, credit=none]}
  ms_pacman_eq2: {label: "Ms. Pac-Man: ConSpec, eq. 2", overrides: [env.game=ms_pacman, credit=conspec_eq2]}
  ms_pacman_eq3: {label: "Ms. Pac-Man: ConSpec, eq. 3", overrides: [env.game=ms_pacman, credit=conspec_eq3]}
  boxing_ppo: {label: "Boxing: PPO", overrides: [env.game=boxing, credit=none], only_in: paper}
  boxing_eq2: {label: "Boxing: ConSpec, eq. 2", overrides: [env.game=boxing, credit=conspec_eq2], only_in: paper}
  boxing_eq3: {label: "Boxing: ConSpec, eq. 3", overrides: [env.game=boxing, credit=conspec_eq3], only_in: paper}
  asterix_ppo: {label: "Asterix: PPO", overrides: [env.game=asterix, credit=none], only_in: paper}
  asterix_eq2: {label: "Asterix: ConSpec, eq. 2", overrides: [env.game=asterix, credit=conspec_eq2], only_in: paper}
  asterix_eq3: {label: "Asterix: ConSpec, eq. 3", overrides: [env.game=asterix, credit=conspec_eq3], only_in: paper}
  beam_rider_ppo: {label: "Beam Rider: PPO", overrides: [env.game=beam_rider, credit=none], only_in: paper}
  beam_rider_eq2: {label: "Beam Rider: ConSpec, eq. 2", overrides: [env.game=beam_rider, credit=conspec_eq2], only_in: paper}
  beam_rider_eq3: {label: "Beam Rider: ConSpec, eq. 3", overrides: [env.game=beam_rider, credit=conspec_eq3], only_in: paper}
  breakout_ppo: {label: "Breakout: PPO", overrides: [env.game=breakout, credit=none], only_in: paper}
  breakout_eq2: {label: "Breakout: ConSpec, eq. 2", overrides: [env.game=breakout, credit=conspec_eq2], only_in: paper}
  breakout_eq3: {label: "Breakout: ConSpec, eq. 3", overrides: [env.game=breakout, credit=conspec_eq3], only_in: paper}
  pong_ppo: {label: "Pong: PPO", overrides: [env.game=pong, credit=none], only_in: paper}
  pong_eq2: {label: "Pong: ConSpec, eq. 2", overrides: [env.game=pong, credit=conspec_eq2], only_in: paper}
  pong_eq3: {label: "Pong: ConSpec, eq. 3", overrides: [env.game=pong, credit=conspec_eq3], only_in: paper}
  qbert_ppo: {label: "Q*bert: PPO", overrides: [env.game=qbert, credit=none], only_in: paper}
  qbert_eq2: {label: "Q*bert: ConSpec, eq. 2", overrides: [env.game=qbert, credit=conspec_eq2], only_in: paper}
  qbert_eq3: {label: "Q*bert: ConSpec, eq. 3", overrides: [env.game=qbert, credit=conspec_eq3], only_in: paper}
  seaquest_ppo: {label: "Seaquest: PPO", overrides: [env.game=seaquest, credit=none]}
  seaquest_eq2: {label: "Seaquest: ConSpec, eq. 2", overrides: [env.game=seaquest, credit=conspec_eq2]}
  seaquest_eq3: {label: "Seaquest: ConSpec, eq. 3", overrides: [env.game=seaquest, credit=conspec_eq3]}
  space_invaders_ppo: {label: "Space Invaders: PPO", overrides: [env.game=space_invaders, credit=none], only_in: paper}
  space_invaders_eq2: {label: "Space Invaders: ConSpec, eq. 2", overrides: [env.game=space_invaders, credit=conspec_eq2], only_in: paper}
  space_invaders_eq3: {label: "Space Invaders: ConSpec, eq. 3", overrides: [env.game=space_invaders, credit=conspec_eq3], only_in: paper}

panels:
  - {kind: curves, title: "Ms. Pac-Man", own_scale: true, conditions: [ms_pacman_ppo, ms_pacman_eq2, ms_pacman_eq3]}
  - {kind: curves, title: "Boxing", own_scale: true, conditions: [boxing_ppo, boxing_eq2, boxing_eq3]}
  - {kind: curves, title: "Asterix", own_scale: true, conditions: [asterix_ppo, asterix_eq2, asterix_eq3]}
  - {kind: curves, title: "Beam Rider", own_scale: true, conditions: [beam_rider_ppo, beam_rider_eq2, beam_rider_eq3]}
  - {kind: curves, title: "Breakout", own_scale: true, conditions: [breakout_ppo, breakout_eq2, breakout_eq3]}
  - {kind: curves, title: "Pong", own_scale: true, conditions: [pong_ppo, pong_eq2, pong_eq3]}
  - {kind: curves, title: "Q*bert", own_scale: true, conditions: [qbert_ppo, qbert_eq2, qbert_eq3]}
  - {kind: curves, title: "Seaquest", own_scale: true, conditions: [seaquest_ppo, seaquest_eq2, seaquest_eq3]}
  - {kind: curves, title: "Space Invaders", own_scale: true, conditions: [space_invaders_ppo, space_invaders_eq2, space_invaders_eq3]}

# The non-inferiority margin is 25% of PPO's improvement over its initial return.
claims:
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Ms. Pac-Man.", check: gain, conditions: [ms_pacman_eq2, ms_pacman_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Ms. Pac-Man.", check: gain, conditions: [ms_pacman_eq3, ms_pacman_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Boxing.", check: gain, conditions: [boxing_eq2, boxing_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Boxing.", check: gain, conditions: [boxing_eq3, boxing_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Asterix.", check: gain, conditions: [asterix_eq2, asterix_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Asterix.", check: gain, conditions: [asterix_eq3, asterix_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Beam Rider.", check: gain, conditions: [beam_rider_eq2, beam_rider_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Beam Rider.", check: gain, conditions: [beam_rider_eq3, beam_rider_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Breakout.", check: gain, conditions: [breakout_eq2, breakout_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Breakout.", check: gain, conditions: [breakout_eq3, breakout_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Pong.", check: gain, conditions: [pong_eq2, pong_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Pong.", check: gain, conditions: [pong_eq3, pong_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Q*bert.", check: gain, conditions: [qbert_eq2, qbert_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Q*bert.", check: gain, conditions: [qbert_eq3, qbert_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Seaquest.", check: gain, conditions: [seaquest_eq2, seaquest_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Seaquest.", check: gain, conditions: [seaquest_eq3, seaquest_ppo], at_least: 0.75}
  - {claim: "Eq. 2 keeps 75% of PPO's gain on Space Invaders.", check: gain, conditions: [space_invaders_eq2, space_invaders_ppo], at_least: 0.75}
  - {claim: "Eq. 3 keeps 75% of PPO's gain on Space Invaders.", check: gain, conditions: [space_invaders_eq3, space_invaders_ppo], at_least: 0.75}
