import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import example, given
from hypothesis import strategies as st

from conspec_envs.orange_tree import shapes
from conspec_envs.orange_tree.game import BLACK, COLOURS, Game
from conspec_envs.orange_tree.render import CAMERA, NEAR_PLANE, SCENE_OBJECT, TAN_HALF_FOV, render_scene
from helpers import seek_flat_object


def start_game(num_envs, variant="train", size=16, seed=0):
    game = Game(num_envs, variant, size)
    return game, game.reset(np.random.default_rng(seed))


def run_episode(game, policy):
    return np.array([game.step(policy(game))[1] for _ in range(65)])


def test_env_passes_gymnasium_checker():
    env = gym.make("conspec_envs:OrangeTree-v0", variant="new_room", render_mode="rgb_array")
    assert env.observation_space.shape == (84, 84, 3)
    check_env(env.unwrapped)


def test_flat_object_is_rewarded_once_in_last_stage():
    game, _ = start_game(300)
    rewards = run_episode(game, seek_flat_object)
    assert game.is_done
    assert game.success.all()
    assert (rewards.sum(0) == 10).all()
    assert not rewards[:55].any()


def test_non_flat_object_or_no_object_gives_no_reward():
    game, _ = start_game(300)
    assert not run_episode(game, lambda game: seek_flat_object(game, shapes.NOT_FLAT)).any()
    assert np.isin(game.chosen["shape"], shapes.NOT_FLAT).all()
    game, _ = start_game(50)
    assert not run_episode(game, lambda game: np.full(50, 2)).any()
    assert (game.chosen["shape"] < 0).all()


def test_only_shape_distinguishes_objects():
    pair = start_game(20_000)[0].objects[:, :2]
    flat = np.isin(pair["shape"], shapes.FLAT)
    assert (flat.sum(1) == 1).all()
    for feature in (*pair["position"].T[:2], *pair["colour"].T, pair["scale"].T, pair["heading"].T):
        assert abs(np.corrcoef(feature.T.ravel(), flat.ravel())[0, 1]) < 0.02
    assert len(np.unique(pair["colour"][flat], axis=0)) == len(COLOURS) == 6


def test_waiting_room_frames_are_independent_of_chosen_object():
    trajectories = []
    for target_shapes in (shapes.FLAT, shapes.NOT_FLAT):
        game, _ = start_game(8, size=42)
        trajectories.append([game.step(seek_flat_object(game, target_shapes))[0] for _ in range(55)])
    assert np.array_equal(trajectories[0][14:54], trajectories[1][14:54])
    assert all(
        (first != second).any()
        for step in (13, 54)
        for first, second in zip(*(trajectory[step] for trajectory in trajectories), strict=True)
    )


def test_variants_change_only_colours():
    train, frames = start_game(20)
    flat = np.isin(train.objects["shape"][:, :2], shapes.FLAT)
    for variant, black in {"black": flat, "all_black": flat | True, "new_room": flat & False}.items():
        game, changed = start_game(20, variant)
        assert np.array_equal((game.objects["colour"][:, :2] == BLACK).all(2), black)
        assert all(
            np.array_equal(game.objects[field], train.objects[field]) for field in ("shape", "position", "scale")
        )
        assert (changed != frames).any()


def render_object_mask(shape, position, heading, camera_heading, size=24):
    """Return the mask of pixels that an object changes in an empty room, with the camera at its centre."""
    camera, instance = np.zeros(1, CAMERA), np.zeros((1, 1), SCENE_OBJECT)
    camera[0], instance[0, 0] = ((0, 0, 1), camera_heading), (shape, position, heading, 1, (255, 0, 255))
    frames = [
        render_scene(camera, objects, shapes.PRIMITIVES, shapes.STARTS, np.full((2, 3), 99.0), size)[0]
        for objects in (instance, instance[:, :0].copy())
    ]
    return (frames[0] != frames[1]).any(2)


def test_ball_area_matches_perspective_projection():
    for distance in (1.5, 3):
        radius = 100 / TAN_HALF_FOV * np.tan(np.arcsin(0.5 / distance))
        assert render_object_mask(shapes.BALL, (0, distance, 0.5), 0, 0, 200).sum() == pytest.approx(
            np.pi * radius**2, rel=0.02
        )


@given(st.integers(0, 3), st.floats(1, 3), st.floats(-0.9, 0.9), st.floats(0, 6.3), st.floats(0, 6.3))
@example(shapes.BOX, 1.375, 0.0, 0.0, 0.0)  # an entire row of rays grazes the top edge
def test_silhouettes_match_ray_marching(shape, distance, bearing, heading, camera_heading):
    def build_rotation(angle):
        return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])

    position = build_rotation(camera_heading + bearing) @ [0, distance, 0]
    offsets = TAN_HALF_FOV * np.linspace(-23 / 24, 23 / 24, 24)
    rays = np.stack(np.broadcast_arrays(offsets, 1, -offsets[:, None]), -1) @ build_rotation(camera_heading).T
    depths = np.arange(NEAR_PLANE, 3.8, 0.005)[:, None, None, None]
    points = ([0, 0, 1] + depths * rays - position) @ build_rotation(heading)
    expected = np.zeros((24, 24), bool)
    for primitive in shapes.PRIMITIVES[shapes.STARTS[shape] : shapes.STARTS[shape + 1]]:
        unit = (points - primitive["centre"]) @ primitive["to_unit"].T
        expected |= ((np.abs(unit).max(-1) if primitive["is_cube"] else np.square(unit).sum(-1)) <= 1).any(
            0, where=points[..., 2] > 0
        )
    actual = render_object_mask(shape, position, heading, camera_heading)
    assert actual[expected].all()
    assert actual.sum() <= 3 + 1.08 * expected.sum()  # marching steps over a grazed edge
