# The Reconstructive Memory Agent (Hung et al. 2019), as in appendix A.3. docs/baselines.md gives the equations.
name: rma

convolutions: ${rma_convolutions}  # RMA encoder and decoder channels; null uses `encoder` and a dense decoder
image_width: 500                   # RMA encoder output width, or dense decoder hidden width
hidden_width: 400                  # width of the layer before the latent
latent_width: 200                  # width of the latent z, and of a memory row
width: 256                         # hidden size of each of the two LSTMs
head_width: 200                    # hidden width of the policy and value heads
policy_start_scale: 1              # initial scale of the policy's output weights
read_heads: 3                      # memory read heads; 0 disables the memory
top_k: 50                          # memory rows that each head reads
memory_rows: 1000                  # memory capacity, in steps

lr: 2.0e-4           # Adam learning rate
adam_beta1: 0.0      # Adam β₁
adam_beta2: 0.95     # Adam β₂
adam_eps: 1.0e-6     # Adam ε
discount: 0.92       # discount factor γ, and also the λ of the λ-returns
gradient_clamp: 10   # elementwise gradient limit at the logits and the value
value_weight: 0.4    # weight of the value loss
entropy_weight: 0.1  # weight of the entropy bonus
image_weight: 50     # weight of the observation reconstruction loss
action_weight: 1     # weight of the action reconstruction loss
reward_weight: 1     # weight of the reward reconstruction loss
read_weight: 5.0e-5  # weight of the read strength penalty
read_tolerance: 2    # read strengths up to this are not penalised
reward_scale: 1      # multiplies the environment's rewards

when:
  preset=laptop:
    backbone:
      convolutions: null
      image_width: 64
      hidden_width: 64
      latent_width: 32
      width: 32
      head_width: 32
      policy_start_scale: 0.01  # keeps the policy near uniform while only reconstruction trains
      lr: 6.0e-3
