defaults:
  - _self_
  - env: key_to_door
  - backbone: ppo
  - credit: conspec_eq2
  - auxiliary: [none]
  - preset: laptop

seed: 0                   # seed of all random streams
batch_size: 16            # B, episodes per update
normalise_rewards: false  # true divides training rewards by the largest discounted return so far
shapers: null             # further reward shapers, in order: YAML files, registered options, and credit
keep_every: null          # interval, in updates, between additional checkpoints that are kept
init_from: null           # run directory or checkpoint from which to initialise the components
hold_backbone: false      # true skips all backbone updates; with init_from, a zero-shot evaluation
freeze_representation: false  # true reinitialises the backbone's heads and trains only those

# The preset and the environment's `when` blocks change these sizes.
encoder:
  name: strided           # architecture for images: board, strided or impala
  channels: 8             # output channels of the first convolution
  width: 64               # embedding size
  full_precision: false   # true keeps IMPALA's convolutions in float32 on a GPU, instead of bfloat16

# Shared by the objectives that `auxiliary=` chooses.
auxiliary:
  head_width: ${encoder.width}  # hidden layer size of the auxiliary heads
  lr: ${backbone.lr}            # learning rate of the auxiliary heads

# Values that backbones and credit methods read through interpolation. The preset and the environment change them.
projection_width: 64      # default size of ConSpec's projections
rma_convolutions: null    # default channels of RMA's convolutions
data_episodes: 1000       # default number of episodes in an offline dataset
synthrs_gate: sigmoid     # default gate activation of SynthRs

# These affect neither a run's results nor its directory name.
updates: 1200             # number of updates to train for
env_steps: null           # number of environment steps to train for, instead of updates
stop_when_solved: false   # true stops once the mean success of the last 20 updates reaches 0.9
out: runs                 # parent of the run directories
device: auto              # auto, cpu or cuda
threads: 1                # CPU threads per run
logger: local             # local, or wandb or tensorboard to log there as well
trust_code: false         # true lets backbone.data=RUN run code that you did not train with
