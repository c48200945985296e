# The config of Hydra's launchers. They sweep over `job`, the index of a run whose settings are already validated.
defaults:
  - _self_
  - override hydra/launcher: joblib
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: 0

hydra:
  output_subdir: null
  job: {name: conspec}
  sweep: {subdir: .}
