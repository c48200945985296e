"""Text observations as vectors of a fixed size."""

import functools
import hashlib
import re

import gymnasium as gym
import numpy as np

TEXT_FEATURE_COUNT = 128


def is_text_space(space: gym.Space) -> bool:
    """Return whether `space` contains strings, as `Text` and MiniGrid's `MissionSpace` do."""
    return space.dtype is not None and space.dtype.kind == "U"


@functools.lru_cache(maxsize=4096)
def encode_text(text: str) -> np.ndarray:
    """Return read-only counts (TEXT_FEATURE_COUNT,) of the hashes of the words and punctuation characters in `text`.

    Hashing needs no vocabulary. Each token is hashed both alone and with its index, which retains the word order.
    """
    tokens = re.findall(r"\w+|\S", text)
    features = np.zeros(TEXT_FEATURE_COUNT, np.float32)
    for term in [*tokens, *(f"{index} {token}" for index, token in enumerate(tokens))]:
        digest = hashlib.blake2b(term.encode(errors="replace"), digest_size=4).digest()
        features[int.from_bytes(digest) % TEXT_FEATURE_COUNT] += 1
    features.flags.writeable = False
    return features
