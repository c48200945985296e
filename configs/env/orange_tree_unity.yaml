# The authors' Unity build, with one process per episode of a batch. Tested only against a fake simulator.
name: orange_tree_unity
path: ???          # path of GridWorld.x86_64
size: 84           # frame height and width in pixels, after resizing
max_steps: 65      # steps before truncation
reward_scale: 0.2  # multiplies rewards: the build gives 50 where the paper reports 10
timeout: 60        # seconds to wait for a response from the simulator
time_scale: 20     # simulated seconds per real second, as in mlagents-learn

when:
  backbone=synthrs:
    synthrs_gate: softmax
  preset=laptop:
    env: {size: 42}
