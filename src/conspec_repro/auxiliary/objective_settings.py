"""The settings of the built-in objectives. The files in `configs/auxiliary` explain each one."""

from typing import Literal

from conspec_repro.schema import Count, Fraction, NonNegative, Positive, Schema, UpdateCount


class ObjectiveSettings(Schema):
    weight: Positive
    attach: Literal["encoder", "recurrent"]


class PixelControlSettings(ObjectiveSettings):
    cells: Count
    discount: Fraction
    span: Count


class SkewedRewardSettings(ObjectiveSettings):
    frames: Count


class ValueReplaySettings(ObjectiveSettings):
    attach: Literal["recurrent"]
    span: Count
    capacity: Count
    sample_size: Count


class InverseSettings(ObjectiveSettings):
    horizon: Count


class HeadsSettings(ObjectiveSettings):
    heads: Count


class SuccessorSettings(HeadsSettings):
    link_weight: NonNegative


class PastPoliciesSettings(HeadsSettings):
    interval: UpdateCount


class CurlSettings(ObjectiveSettings):
    attach: Literal["encoder"]
    sample_size: Count
    key_rate: Fraction
    shift: Fraction
    noise: NonNegative


# Lets these objectives be validated without importing their classes, and so torch. Run names depend on this order.
BUILT_IN_SETTINGS_TYPES: dict[str, type[ObjectiveSettings]] = {
    "pixel_control": PixelControlSettings,
    "skewed_reward": SkewedRewardSettings,
    "value_replay": ValueReplaySettings,
    "input_reconstruction": ObjectiveSettings,
    "delta_reconstruction": ObjectiveSettings,
    "next_state": ObjectiveSettings,
    "next_state_delta": ObjectiveSettings,
    "reward": ObjectiveSettings,
    "reward_with_action": ObjectiveSettings,
    "deep_mdp": ObjectiveSettings,
    "inverse_dynamics": InverseSettings,
    "multi_step_inverse": InverseSettings,
    "successor_features": SuccessorSettings,
    "cumulant_values": HeadsSettings,
    "cumulant_policies": HeadsSettings,
    "past_policies": PastPoliciesSettings,
    "curl": CurlSettings,
}
