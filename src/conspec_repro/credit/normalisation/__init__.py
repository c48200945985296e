"""The reward shaper of `normalise_rewards=true`."""
