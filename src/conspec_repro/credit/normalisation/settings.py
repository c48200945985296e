"""Reward normalisation has no settings other than `normalise_rewards`."""

NORMALISER_RESULTS_VERSION = 2  # like `ComponentSettings.results_version`
