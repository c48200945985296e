"""A reference for `benchmark.py`: one recurrent PPO update in JAX, JIT-compiled. It has no environment or ConSpec."""

import time
from functools import partial
from statistics import median

import jax
import jax.numpy as jnp
import optax


def encode_observations(weights, observations):
    feature_maps = jax.lax.conv_general_dilated(
        observations.reshape(-1, 5, 5, 3), weights["conv"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    features = jax.nn.relu(feature_maps).reshape(*observations.shape[:-3], -1)
    return jax.nn.relu(features @ weights["linear"]) @ weights["input"]


def step_gru(weights, state, inputs):
    width = state.shape[1]
    recurrent_inputs = state @ weights["state"]
    reset_gate, update_gate = jnp.split(jax.nn.sigmoid(inputs[:, : 2 * width] + recurrent_inputs[:, : 2 * width]), 2, 1)
    candidate = jnp.tanh(inputs[:, 2 * width :] + reset_gate * recurrent_inputs[:, 2 * width :])
    state = update_gate * state + (1 - update_gate) * candidate
    return state, state


def compute_loss(weights, observations, old_log_probs):
    initial_state = jnp.zeros((4, len(weights["state"])))
    _, states = jax.lax.scan(partial(step_gru, weights), initial_state, encode_observations(weights, observations))
    outputs = states @ weights["head"]
    log_probs = jax.nn.log_softmax(outputs[..., :4])
    policy_loss = -jnp.clip(jnp.exp(log_probs[..., 0] - old_log_probs), 0.8, 1.2)
    return (policy_loss + 0.25 * (outputs[..., 4] - 1) ** 2 + 0.02 * (jnp.exp(log_probs) * log_probs).sum(-1)).mean()


OPTIMISER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(2e-4, eps=1e-5))


@jax.jit
def update_weights(weights, optimiser_state, observations):
    """Run the policy on 16 episodes, then train for 4 epochs of 4 minibatches."""
    initial_state = jnp.zeros((16, len(weights["state"])))
    states = jax.lax.scan(
        lambda state, batch: step_gru(weights, state, encode_observations(weights, batch)), initial_state, observations
    )[1]
    old_log_probs = jax.nn.log_softmax((states @ weights["head"])[..., :4])[..., 0]

    def step_optimiser(carry, indices):
        gradient = jax.grad(compute_loss)(carry[0], observations[:, indices], old_log_probs[:, indices])
        updates, optimiser_state = OPTIMISER.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], updates), optimiser_state), None

    return jax.lax.scan(step_optimiser, (weights, optimiser_state), jnp.tile(jnp.arange(16), 4).reshape(16, 4))[0]


def time_update(length, channels, width, repeat_count):
    shapes = {
        "conv": (3, 3, 3, channels),
        "linear": (25 * channels, width),
        "input": (width, 3 * width),
        "state": (width, 3 * width),
        "head": (width, 5),
    }
    key = jax.random.key(0)
    weights = {name: 0.03 * jax.random.normal(key, shape) for name, shape in shapes.items()}
    observations = jax.random.uniform(key, (length, 16, 5, 5, 3))
    carry = weights, OPTIMISER.init(weights)
    seconds = []
    for _ in range(repeat_count + 1):
        start = time.perf_counter()
        carry = jax.block_until_ready(update_weights(*carry, observations))
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:])
