"""The dynamics of key-to-door, for a batch of episodes in lockstep."""

import numpy as np

from conspec_envs.compilation import compile_kernel
from conspec_envs.key_to_door.rooms import (
    AGENT,
    APPLE,
    APPLE_COUNT,
    DOOR,
    EXIT_REWARD,
    FLOOR,
    MOVES,
    SIDE,
    WALL,
    Room,
    list_stages,
)

APPLE_RESPAWN_STEPS = 20  # the number of steps for which a collected apple is absent, after the step that collects it
NO_CELL = -1

AGENT_STATE = np.dtype(
    [
        ("cell", np.int64),
        ("key", np.int64),  # the cell of this room's key, NO_CELL once it is collected
        ("door_open", np.uint8),
        ("has_key", np.uint8),  # whether the latest key room's key was picked up
        ("success", np.uint8),
        ("apples", np.int64, APPLE_COUNT),
        ("respawn_step", np.int64, APPLE_COUNT),
    ]
)
ROOM = np.dtype(
    [
        ("wall", np.uint8, SIDE * SIDE),
        ("background", np.uint8, SIDE * SIDE * 3),
        ("key_colour", np.uint8, 3),
        ("door", np.int64),
        ("is_exit", np.uint8),
    ]
)


def _build_room_record(room: Room, is_exit: bool) -> np.ndarray:
    record = np.zeros(1, ROOM)
    record["wall"][0, room.find_cells("#")] = True
    record["background"] = np.where(record["wall"].T, WALL, FLOOR).ravel()
    record["key_colour"] = room.key_colour
    record["door"] = next(iter(room.find_cells("D")), NO_CELL)
    record["is_exit"] = is_exit
    return record


class Game:
    def __init__(self, num_envs: int, keys: int, wait: int, apple_reward: float) -> None:
        rooms, durations = zip(*list_stages(keys, wait), strict=True)
        self._records = [_build_room_record(room, room is rooms[-1]) for room in rooms]
        self._cells = [{symbol: room.find_cells(symbol) for symbol in "Aka"} for room in rooms]
        self._stage_ends = np.cumsum(durations).tolist()
        self._apple_reward = float(apple_reward)
        self._agents = np.zeros(num_envs, AGENT_STATE)
        self._stage = 0
        self._step_count = self.length = self._stage_ends[-1]

    @property
    def is_done(self) -> bool:
        return self._step_count == self.length

    @property
    def success(self) -> np.ndarray:
        return self._agents["success"].astype(bool)

    def reset(self, rng: np.random.Generator, placements: list[np.ndarray] | None = None) -> np.ndarray:
        """Start new episodes. `placements` gives, per stage, the (num_envs, n) cells of its key or apples."""
        self._placements = placements or [self._sample_cells(cells, rng) for cells in self._cells]
        self._agents[:] = 0
        self._step_count = 0
        self._enter_stage(0)
        return self.render_frames()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply `actions` (num_envs,). Return the frames (num_envs, SIDE, SIDE, 3) and rewards (num_envs,)."""
        self._step_count += 1
        rewards = np.zeros(len(actions))
        _move_agents(self._agents, self._records[self._stage], actions, self._step_count, self._apple_reward, rewards)
        if self._step_count == self._stage_ends[self._stage] and not self.is_done:
            self._enter_stage(self._stage + 1)
        return self.render_frames(), rewards

    def render_frames(self) -> np.ndarray:
        frames = np.empty((len(self._agents), SIDE, SIDE, 3), np.uint8)
        _render_frames(self._agents, self._records[self._stage], self._step_count, frames)
        return frames

    def _sample_cells(self, cells: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        choices, count = (cells["a"], APPLE_COUNT) if cells["a"].size else (cells["k"], 1)
        return rng.permuted(np.tile(choices, (len(self._agents), 1)), axis=1)[:, :count]

    def _enter_stage(self, stage: int) -> None:
        self._stage = stage
        agents, cells = self._agents, self._cells[stage]
        agents["cell"] = cells["A"]
        agents["door_open"] = agents["has_key"]
        agents["apples"] = self._placements[stage] if cells["a"].size else NO_CELL
        agents["respawn_step"] = 0
        agents["key"] = NO_CELL
        if cells["k"].size:
            agents["key"] = self._placements[stage][:, 0]
            agents["has_key"] = False


@compile_kernel()
def _move_agents(
    agents: np.ndarray, rooms: np.ndarray, actions: np.ndarray, step: int, apple_reward: float, rewards: np.ndarray
) -> None:
    room = rooms[0]
    for index, agent in enumerate(agents):
        if not 0 <= actions[index] < len(MOVES):
            raise ValueError("an action must be 0 (up), 1 (down), 2 (left) or 3 (right)")
        down, right = MOVES[actions[index]]
        row, column = agent.cell // SIDE + down, agent.cell % SIDE + right
        target = row * SIDE + column
        is_in_bounds = 0 <= row < SIDE and 0 <= column < SIDE
        if is_in_bounds and not room.wall[target] and (target != room.door or agent.door_open):
            agent.cell = target
        if agent.cell == agent.key:
            agent.key, agent.has_key = NO_CELL, True
        if room.is_exit and agent.cell == room.door and not agent.success:
            agent.success = True
            rewards[index] = EXIT_REWARD
        for apple in range(APPLE_COUNT):
            # An apple that respawns at this step cannot be collected until the next.
            if agent.cell == agent.apples[apple] and step > agent.respawn_step[apple]:
                agent.respawn_step[apple] = step + APPLE_RESPAWN_STEPS + 1
                rewards[index] = apple_reward


@compile_kernel()
def _render_frames(agents: np.ndarray, rooms: np.ndarray, step: int, frames: np.ndarray) -> None:
    room = rooms[0]
    pixels = frames.reshape(len(agents), -1)
    for index, agent in enumerate(agents):
        for offset in range(pixels.shape[1]):
            pixels[index, offset] = room.background[offset]
        for channel in range(3):
            for apple in range(APPLE_COUNT):
                if agent.apples[apple] != NO_CELL and step >= agent.respawn_step[apple]:
                    pixels[index, 3 * agent.apples[apple] + channel] = APPLE[channel]
            if agent.key != NO_CELL:
                pixels[index, 3 * agent.key + channel] = room.key_colour[channel]
            pixels[index, 3 * agent.cell + channel] = AGENT[channel]
            if room.door != NO_CELL:
                pixels[index, 3 * room.door + channel] = DOOR[channel]
