"""Reference implementations of the equations: loops over episodes, prototypes and steps, in float64."""

import torch
from torch.nn import functional


def encode_frames(encoder, frames):
    images = frames.permute(0, 3, 1, 2).double() / 255
    maps = functional.conv2d(images, encoder.convolution.weight, encoder.convolution.bias, padding=1).relu()
    return functional.linear(maps.flatten(1), encoder.linear.weight, encoder.linear.bias).relu()


def compute_scores(prototypes, frames, settings):
    """Return s[i][t] for one episode. Frames are scored singly, as batched rounding could break ties between them."""
    if len(frames) > 1:
        return list(torch.cat([torch.stack(compute_scores(prototypes, frame[None], settings)) for frame in frames], 1))
    z, rows = encode_frames(prototypes.encoder, frames), []
    for i, h in enumerate(prototypes.vectors):
        g = prototypes.projections[0 if settings.projection == "shared" else i]
        projected = (z @ g[0].weight.T).relu() @ g[-1].weight.T
        projected = projected.relu() if settings.projection_output_relu else projected
        rows.append(functional.cosine_similarity(h[None], projected))
    return rows


def compute_equation_1(episode_scores, buffers, settings):
    """`episode_scores[k]` is episode k's s[i][t], and `buffers[i]` is prototype i's successes and failures."""
    prototype_count, total = len(buffers), 0

    def compute_peak(series):
        return series.topk(min(settings.top_k, len(series))).values.mean()

    for i, (successes, failures) in enumerate(buffers):
        total += sum(abs(1 - compute_peak(episode_scores[k][i])) for k in successes) / len(successes)
        total += sum(abs(compute_peak(episode_scores[k][i])) for k in failures) / max(len(failures), 1)
        overlap = 0
        for k in successes:
            softmaxed = [(settings.softmax_scale * series).softmax(0) for series in episode_scores[k]]
            for a in range(prototype_count):
                overlap += sum(
                    abs(functional.cosine_similarity(softmaxed[a], softmaxed[b], 0))
                    for b in range(prototype_count)
                    if a != b
                )
        total += (
            settings.alpha
            / prototype_count
            * overlap
            * (1 if settings.orthogonality == "whole" else 1 / prototype_count)
        )
    return total


def filter_scores(series, floor):
    """Return ŝ for one prototype."""
    return [float(s) if s > floor else 0.0 for s in series]


def compute_equation_2(episode_scores, floor, radius, damp):
    length = len(episode_scores[0])
    total = [0.0] * length
    for series in episode_scores:
        filtered_scores = filter_scores(series, floor)
        peaks = [
            filtered_scores[t] * (filtered_scores[t] == max(filtered_scores[max(t - radius, 0) : t + radius + 1]))
            for t in range(length)
        ]
        for t in range(length):
            earlier = sum(peaks[t - lag] / 2 ** (lag - 1) for lag in (1, 2, 3) if t >= lag)
            total[t] += max(peaks[t] - earlier, 0) if damp else peaks[t]
    return total


def compute_equation_2_running_max(episode_scores, floor):
    total = [0.0] * len(episode_scores[0])
    for series in episode_scores:
        filtered_scores = filter_scores(series, floor)
        for t in range(len(filtered_scores)):
            total[t] += max(filtered_scores[t] - max(filtered_scores[:t], default=0.0), 0)
    return total


def compute_equation_3(episode_scores, floor, discount, terminated):
    length = len(episode_scores[0])
    total = [0.0] * length
    for series in episode_scores:
        filtered_scores = filter_scores(series, floor)
        if terminated:
            filtered_scores[-1] = 0.0
        for t in range(length):
            total[t] += discount * filtered_scores[t] - (filtered_scores[t - 1] if t else 0.0)
    return total


def compute_advantages(rewards, values, terminated, discount, gae_lambda):
    """Return the GAE advantages of one episode with T `rewards` and T+1 `values`."""
    values = [*values[:-1], 0.0 if terminated else values[-1]]
    errors = [reward + discount * values[t + 1] - values[t] for t, reward in enumerate(rewards)]
    return [sum((discount * gae_lambda) ** n * e for n, e in enumerate(errors[t:])) for t in range(len(errors))]


def compute_policy_outputs(network, frames):
    """Return the logits and values of one episode, from a zero hidden state."""
    outputs = network.head(network.core.layer(encode_frames(network.encoder, frames))[0])
    return outputs[:, :-1], outputs[:, -1]


def compute_ppo_loss(network, episodes, rewards, settings):
    steps = []
    for k, length in enumerate(episodes.lengths.tolist()):
        logits, values = compute_policy_outputs(network, episodes.observations[:length, k])
        old_values = episodes.recorded["values"][: length + 1, k].tolist()
        estimates = compute_advantages(
            rewards[:length, k].tolist(), old_values, episodes.terminated[k], settings.discount, settings.gae_lambda
        )
        for t in range(length):
            new = torch.distributions.Categorical(logits=logits[t])
            old = torch.distributions.Categorical(logits=episodes.recorded["logits"][t, k].double())
            ratio = (new.log_prob(episodes.actions[t, k]) - old.log_prob(episodes.actions[t, k])).exp()
            steps.append((ratio, estimates[t], values[t], old_values[t], new.entropy()))
    std, mean = torch.std_mean(torch.tensor([step[1] for step in steps]), correction=0)
    total, clip = 0, settings.clip
    for ratio, advantage, value, old_value, entropy in steps:
        normalised, target = (advantage - mean) / (std + 1e-5), advantage + old_value
        total -= min(ratio * normalised, ratio.clamp(1 - clip, 1 + clip) * normalised)
        clipped = old_value + (value - old_value).clamp(-clip, clip)
        total += settings.value_weight * 0.5 * max((value - target) ** 2, (clipped - target) ** 2)
        total -= settings.entropy_weight * entropy
    return total / len(steps)
