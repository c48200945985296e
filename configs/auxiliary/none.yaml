# No auxiliary objective.
