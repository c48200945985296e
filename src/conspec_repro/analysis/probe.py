"""The value-improvement path: how well one checkpoint's frozen features fit another's values."""

import numpy as np

RIDGE_COEFFICIENT = 1e-3  # relative to the features' mean variance
MIN_TARGET_VARIANCE = 1e-6  # a value function with less variance is treated as constant
MAX_CHECKPOINT_COUNT = 12


def compute_probe_errors(features: list[np.ndarray], values: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Return (M, M): the held-out error of a ridge regression from checkpoint m's features to checkpoint n's values.

    Each of the M `features` is (N, D), `values` is (M, N), and the mask `held_out` (N,) selects entire episodes. An
    error is divided by its target's variance, so a constant predictor scores 1. It is NaN for a constant target.
    """
    variances = values[:, held_out].var(1)
    targets, errors = (values - values[:, ~held_out].mean(1, keepdims=True)).T, []
    for checkpoint_features in features:
        centred = checkpoint_features.astype(float) - checkpoint_features[~held_out].mean(0)
        gram = centred[~held_out].T @ centred[~held_out]
        penalty = (RIDGE_COEFFICIENT * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
        weights = np.linalg.solve(gram + penalty, centred[~held_out].T @ targets[~held_out])
        errors.append(np.square(centred[held_out] @ weights - targets[held_out]).mean(0))
    return np.array(errors) / np.where(variances > MIN_TARGET_VARIANCE, variances, np.nan)


def compute_errors_by_offset(probes: list[np.ndarray]) -> dict[int, float]:
    """Return, for each k, the median error on the values of k checkpoints later, pooled over `probes`, each (M, M)."""
    checkpoint_count = max(map(len, probes), default=0)
    pooled = {
        offset: np.concatenate([errors.diagonal(offset) for errors in probes])
        for offset in range(1 - checkpoint_count, checkpoint_count)
    }
    return {offset: float(np.nanmedian(errors)) for offset, errors in pooled.items() if np.isfinite(errors).any()}
