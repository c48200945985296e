# A sensitivity analysis on the reporting seeds. It selects no hyperparameters.
title: λ and the freezing threshold on 2 keys
seeds: 5
sweep: lam_threshold

panels:
  - {kind: heat_map, rows: credit.threshold, columns: credit.lam}
