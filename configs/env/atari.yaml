# Appendix A.2. docs/atari.md explains how it is interpreted.
name: atari
game: ms_pacman        # ROM id in ale-py
size: 84               # frame height and width in pixels
frame_skip: 4          # emulator frames per agent step
max_steps: 600         # agent steps per episode
cut_terminates: false  # true treats max_steps as termination; false bootstraps from the final frame
no_ops: 30             # maximum number of no-op actions after a reset
sticky_actions: 0      # probability of repeating the previous action
clip_rewards: true     # true clips training rewards to their sign; logs show the raw score
delay_rewards: false   # true moves the sum of the rewards to the episode's last step

when:
  preset=laptop,paper:
    batch_size: 8
    backbone: {reward_scale: 1}
    data_episodes: 64
  preset=laptop:
    env: {size: 42}
