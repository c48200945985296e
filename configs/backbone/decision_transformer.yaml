# Decision Transformer (Chen et al. 2021), as in appendix A.3. docs/baselines.md describes it and its data.
name: decision_transformer

data: random                # random, successes, constrained, the directory of a trained run, or an .npz file
episodes: ${data_episodes}  # episodes collected for the dataset
episodes_per_update: 6400   # episodes sampled from the dataset; the credit module trains on them too

context: 20                # context length K, in steps
blocks: 3                  # transformer blocks
width: 128                 # token embedding width
heads: 1                   # attention heads
dropout: 0.1               # dropout probability
standardise_states: false  # normalise each encoder feature to mean 0 and variance 1
embedding_scale: 1         # initial scale of the timestep and action embeddings
timesteps: 4096            # learned timestep embeddings; later steps use the last one

gradient_steps: 100         # gradient steps per update
windows: 64                 # context windows per gradient step
overhanging_windows: false  # sample an episode's first and last steps as often as the others
lr: 2.0e-4                  # AdamW learning rate
warm_up: 10000              # gradient steps of linear learning-rate warm-up
weight_decay: 1.0e-4        # AdamW weight decay
max_grad_norm: 0.25         # gradient norm clipping threshold

reward_scale: 0.1    # multiplies the environment's rewards
target_return: null  # return to condition on at inference; null is the dataset's highest
greedy: false        # take the most probable action instead of sampling

when:
  preset=laptop:
    backbone:
      # Few steps of random data predict the return, so it trains on many short windows.
      episodes_per_update: 2560
      context: 5
      blocks: 1
      width: 32
      dropout: 0
      standardise_states: true
      embedding_scale: 0.3
      gradient_steps: 40
      windows: 256
      overhanging_windows: true
      lr: 1.0e-3
      warm_up: 50
      reward_scale: 0.3
