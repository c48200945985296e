# Any Gymnasium environment. docs/gymnasium.md has examples.
name: gymnasium
id: CartPole-v1        # Gymnasium id; module:Id imports that module first
kwargs: {}             # keyword arguments of gym.make, as in env.kwargs.size=5
wrappers: []           # wrappers as module:Class, innermost first
wrapper_kwargs: {}     # arguments by class name, as in env.wrapper_kwargs.FrameStackObservation.stack_size=4
observation_key: null  # key to select from a Dict observation
image_layout: null     # hw, hwc, chw, shwc, schw, hwcs (s: stacked frames) or flat; null infers it from the shape
image_shapes: null     # images in a Dict or Tuple that get their own encoder; null finds them, [] flattens them
pixel_scale: null      # multiplies an image's values; null derives it from the space's bounds
scale_vector: null     # true scales elements with extreme bounds into -1..1; null does so if the bounds are tight
max_steps: null        # steps before truncation; null is the larger of 1000 and the environment's limit
success: flag          # success rule: flag (info["is_success"]), return, terminated, truncated or none
success_return: 1      # minimum return of a success, with success=return

when:
  preset=laptop,paper:
    backbone: {reward_scale: 1}
    normalise_rewards: true
    data_episodes: 256
