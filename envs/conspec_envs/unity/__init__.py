"""The authors' Unity builds of OrangeTree. This package requires the `unity` extra."""

from conspec_envs.unity.protos import load_protos

load_protos()  # before anything imports mlagents_envs.environment
