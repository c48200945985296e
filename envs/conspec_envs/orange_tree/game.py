"""The dynamics of OrangeTree, for a batch of episodes in lockstep."""

import numpy as np

from conspec_envs.orange_tree import shapes
from conspec_envs.orange_tree.render import ARENA_HALF_WIDTH, CAMERA, SCENE_OBJECT, render_scene

CHOICE_END_STEP, WAIT_END_STEP, LENGTH = 15, 55, 65
REWARD = 10.0
MIN_SIZE, MAX_SIZE = 16, 512  # of a frame's side

STRIDES = np.array([0.8, -0.8, 0, 0])  # forward, back, turn left, turn right
TURNS = np.radians([0, 0, 30, -30])
CAMERA_HEIGHT, START_POSITION = 1.0, (0.0, -2.0)
MAX_COORDINATE = ARENA_HALF_WIDTH - 0.4  # leaves a margin to the walls
CONTACT_DISTANCE = 0.9  # from the agent to an object's centre
APPLE_COUNT = 8
TREE_POSITION, CHOSEN_OBJECT_Y = (0.0, 2.0), 0.4  # the object is between the agent and the tree
NO_SHAPE = -1

# Magenta, blue, red, green, yellow and peach.
COLOURS = np.array([(230, 40, 220), (40, 70, 240), (235, 40, 40), (50, 200, 60), (245, 230, 40), (255, 195, 155)])
BLACK = (30, 30, 30)
GREY_AND_BLUE, PINK_AND_GREEN = ((150, 150, 150), (140, 200, 225)), ((240, 160, 190), (110, 190, 110))
# The wall and floor colours, and the shapes that are black.
VARIANTS: dict[str, tuple[tuple, tuple[int, ...]]] = {
    "train": (GREY_AND_BLUE, ()),
    "black": (GREY_AND_BLUE, shapes.FLAT),
    "all_black": (GREY_AND_BLUE, shapes.FLAT + shapes.NOT_FLAT),
    "new_room": (PINK_AND_GREEN, ()),
}


class Game:
    def __init__(self, num_envs: int, variant: str, size: int) -> None:
        if variant not in VARIANTS:
            raise ValueError(f"variant={variant!r}: must be one of {', '.join(VARIANTS)}")
        if not isinstance(size, int | np.integer) or not MIN_SIZE <= size <= MAX_SIZE:
            raise ValueError(f"size={size!r}: must be an integer from {MIN_SIZE} to {MAX_SIZE}")
        room_colours, self._black_shapes = VARIANTS[variant]
        self._colours, self._size, self._step_count = np.array(room_colours, float), size, LENGTH
        self.cameras, self.objects = np.zeros(num_envs, CAMERA), np.zeros((num_envs, APPLE_COUNT), SCENE_OBJECT)
        self.success = np.zeros(num_envs, bool)

    @property
    def is_done(self) -> bool:
        return self._step_count == LENGTH

    def reset(self, rng: np.random.Generator) -> np.ndarray:
        num_envs, self._rng, self._step_count = len(self.cameras), rng, 0
        self.success = np.zeros(num_envs, bool)
        self.chosen = np.zeros(num_envs, SCENE_OBJECT)
        self.chosen["shape"] = NO_SHAPE
        self._clear_scene()
        # One object to the left and one to the right. Only their shapes have different distributions.
        pair = self.objects[:, :2]
        sampled_shapes = [rng.choice(category, num_envs) for category in (shapes.FLAT, shapes.NOT_FLAT)]
        pair["shape"] = rng.permuted(np.stack(sampled_shapes, 1), axis=1)
        pair["position"][..., 0] = rng.uniform(0.8, 1.3, (num_envs, 2)) * [-1, 1]
        pair["position"][..., 1] = rng.uniform(0.2, 1.0, (num_envs, 2))
        pair["heading"] = rng.uniform(0, 2 * np.pi, (num_envs, 2))
        pair["scale"] = rng.uniform(0.85, 1.15, (num_envs, 2))
        pair["colour"] = rng.choice(COLOURS, (num_envs, 2))
        pair["colour"][np.isin(pair["shape"], self._black_shapes)] = BLACK
        return self.render_frames()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if actions.min() < 0 or actions.max() >= len(TURNS):
            raise ValueError("an action must be 0 (forward), 1 (back), 2 (turn left) or 3 (turn right)")
        self._step_count += 1
        self.cameras["heading"] += TURNS[actions]
        targets = self.cameras["position"][:, :2] + STRIDES[actions, None] * self._compute_forward_vectors()
        targets = np.minimum(np.maximum(targets, -MAX_COORDINATE), MAX_COORDINATE)  # faster than `clip`
        squared_offsets = np.square(self.objects["position"][..., :2] - targets[:, None])
        distances = np.sqrt(squared_offsets[..., 0] + squared_offsets[..., 1])
        touching, rewards = (distances < CONTACT_DISTANCE) & (self.objects["shape"] != NO_SHAPE), np.zeros(len(actions))
        if self._step_count <= CHOICE_END_STEP:
            blocked = self._pick_up_objects(touching, distances)
        elif self._step_count <= WAIT_END_STEP:
            self.objects["shape"][touching] = NO_SHAPE  # apples give no reward
            blocked = np.zeros(len(actions), bool)
        else:
            blocked, rewards = self._climb_objects(touching)
        self.cameras["position"][~blocked, :2] = targets[~blocked]
        if self._step_count == CHOICE_END_STEP:
            self._enter_waiting_room()
        elif self._step_count == WAIT_END_STEP:
            self._enter_tree_room()
        return self.render_frames(), rewards

    def render_frames(self) -> np.ndarray:
        if self._step_count < CHOICE_END_STEP:  # the carried object is drawn at the centre of the view
            self.objects[:, 2] = self.chosen
            carried = self.objects[:, 2]
            carried["scale"] *= 0.2
            carried["heading"] += self.cameras["heading"]
            carried["position"][:, :2] = self.cameras["position"][:, :2] + 0.36 * self._compute_forward_vectors()
            carried["position"][:, 2] = CAMERA_HEIGHT - 0.12
        frames = render_scene(self.cameras, self.objects, shapes.PRIMITIVES, shapes.STARTS, self._colours, self._size)
        if self._step_count < CHOICE_END_STEP:
            self.objects["shape"][:, 2] = NO_SHAPE  # the carried object must not cause collisions
        return frames

    def _compute_forward_vectors(self) -> np.ndarray:
        return np.array([-np.sin(self.cameras["heading"]), np.cos(self.cameras["heading"])]).T

    def _pick_up_objects(self, touching: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Pick up the first object touched; the other becomes an obstacle. Return the mask of blocked agents."""
        nearest, has_no_object = distances[:, :2].argmin(1), self.chosen["shape"] == NO_SHAPE
        env_indices = np.flatnonzero(touching.any(1) & has_no_object)
        self.chosen[env_indices] = self.objects[env_indices, nearest[env_indices]]
        self.objects["shape"][env_indices, nearest[env_indices]] = NO_SHAPE
        return touching.any(1) & ~has_no_object

    def _climb_objects(self, touching: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Climb a touched flat object, which is rewarded once. Return the mask of blocked agents, and the rewards."""
        on_object, at_trunk = touching[:, 0], touching[:, 1]
        blocked = at_trunk | (on_object & ~(self.chosen["shape"][:, None] == shapes.FLAT).any(1))
        heights = CAMERA_HEIGHT + on_object * shapes.HEIGHT * self.chosen["scale"]
        self.cameras["position"][~blocked, 2] = heights[~blocked]
        is_rewarded = on_object & ~blocked & ~self.success
        self.success = self.success | is_rewarded
        return blocked, REWARD * is_rewarded

    def _clear_scene(self) -> None:
        self.objects[:], self.cameras[:] = 0, 0
        self.objects["shape"], self.objects["scale"] = NO_SHAPE, 1
        self.cameras["position"] = (*START_POSITION, CAMERA_HEIGHT)

    def _enter_waiting_room(self) -> None:
        self._clear_scene()
        self.objects["shape"] = shapes.APPLE
        self.objects["position"][..., :2] = self._rng.uniform(-MAX_COORDINATE, MAX_COORDINATE, (*self.objects.shape, 2))

    def _enter_tree_room(self) -> None:
        self._clear_scene()
        self.objects[:, 0] = self.chosen
        self.objects["position"][:, 0] = (0, CHOSEN_OBJECT_Y, 0)
        self.objects["position"][:, 0, 0] = self._rng.uniform(-0.4, 0.4, len(self.objects))
        self.objects["shape"][:, 1], self.objects["position"][:, 1, :2] = shapes.TREE, TREE_POSITION
