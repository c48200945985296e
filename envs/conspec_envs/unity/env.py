"""Several Unity players as one vector environment, each joining its three stages into one episode."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.exception import UnityException, UnityTimeOutException
from PIL import Image

from conspec_envs.errors import SimulatorError
from conspec_envs.lockstep import ACTION_COUNT, set_pixel_spaces
from conspec_envs.unity.connection import Connection

STAGE_COUNT = 3
MAX_LAUNCH_ATTEMPTS = 3
MAX_IDLE_STEPS = 100  # simulation steps without a decision request


class Player:
    """One Unity process. Each of its ML-Agents episodes is one stage of the task."""

    def __init__(self, path: str, size: int, max_steps: int, timeout: int, time_scale: float) -> None:
        self.path, self.size, self.max_steps, self.timeout = path, size, max_steps, timeout
        self.time_scale = time_scale
        self.log_path: Path | None = None  # set before the first reset
        self.is_interrupted = False  # whether the player's internal step limit ended the latest stage
        self.connection: Connection | None = None
        self.frame = np.zeros((size, size, 3), np.uint8)
        self.completed_stages = self.step_count = 0

    @property
    def is_done(self) -> bool:
        return self.completed_stages >= STAGE_COUNT or self.step_count >= self.max_steps

    @property
    def is_terminated(self) -> bool:
        """Whether the task itself ended the episode. Any other ending is a truncation."""
        return self.completed_stages >= STAGE_COUNT and not self.is_interrupted

    def reset(self, seed: int) -> None:
        """Start an episode. `seed` applies only if the process has to be launched."""
        connection = self.connection = self.connection or self._launch(seed)
        connection.reset()
        self.completed_stages = self.step_count = 0
        self._await_decision(connection)
        self.completed_stages = 0  # a reset may report the stage that it interrupted

    def step(self, action: int) -> float:
        if self.is_done or (connection := self.connection) is None:
            return 0
        behavior_name = next(iter(connection.behavior_specs))
        connection.set_actions(behavior_name, ActionTuple(discrete=np.array([[action]], np.int32)))
        connection.step()
        self.step_count += 1
        return self._await_decision(connection)

    def close(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def _launch(self, seed: int) -> Connection:
        assert self.log_path is not None
        for _ in range(MAX_LAUNCH_ATTEMPTS - 1):
            with suppress(UnityException):
                return Connection(self.path, seed, self.timeout, self.time_scale, self.log_path)
        return Connection(self.path, seed, self.timeout, self.time_scale, self.log_path)

    def _await_decision(self, connection: Connection) -> float:
        """Step until a decision request or the episode's end, and return the accumulated reward.

        A stage's terminal step and the next stage's first frame may arrive in one message, or several steps apart.
        """
        reward = 0.0
        for _ in range(MAX_IDLE_STEPS):
            for name, spec in connection.behavior_specs.items():
                decision_steps, terminal_steps = connection.get_steps(name)
                has_several_agents = len(connection.behavior_specs) > 1 or len(decision_steps) > 1
                if has_several_agents or spec.action_spec.discrete_branches != (ACTION_COUNT,):
                    raise SimulatorError(f"it must have one agent and one discrete branch of {ACTION_COUNT} actions")
                if len(terminal_steps):
                    reward, self.completed_stages = reward + float(terminal_steps.reward[0]), self.completed_stages + 1
                    self.is_interrupted = bool(terminal_steps.interrupted[0])
                    if self.completed_stages >= STAGE_COUNT:
                        self._update_frame(terminal_steps.obs)
                        return reward
                if len(decision_steps):
                    self._update_frame(decision_steps.obs)
                    return reward + float(decision_steps.reward[0])
            connection.step()
        raise SimulatorError(f"it requested no decision in {MAX_IDLE_STEPS} steps")

    def _update_frame(self, observations: Sequence[np.ndarray]) -> None:
        images = [observation[0] for observation in observations if observation.ndim == 4 and observation.shape[3] == 3]
        if not images:
            raise SimulatorError("it sends no RGB observation of shape (height, width, 3)")
        image = Image.fromarray((255 * images[0]).round().astype(np.uint8))
        self.frame = np.asarray(image.resize((self.size, self.size), Image.Resampling.BOX))


class UnityVectorEnv(VectorEnv):
    """Launches the players at the first reset. A player that is done waits for the others; any error closes all.

    Their logs are written to `log_directory`, or to a new temporary directory if it is None at the first reset.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        path: str,
        size: int,
        max_steps: int,
        reward_scale: float,
        timeout: int,
        time_scale: float = 1,
    ) -> None:
        set_pixel_spaces(self, num_envs, size)
        self.players = [Player(path, size, max_steps, timeout, time_scale) for _ in range(num_envs)]
        self.log_directory: Path | None = None
        self._path = path
        self._reward_scale, self._timeout = reward_scale, timeout
        self._pool, self._returns = ThreadPoolExecutor(num_envs), np.zeros(num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._assign_log_paths()
        self._map_players(Player.reset, self.np_random.integers(2**31, size=self.num_envs))
        self._returns[:] = 0
        return self._stack_frames(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        is_active, no_flags = np.array([not player.is_done for player in self.players]), np.zeros(self.num_envs, bool)
        if not is_active.any():
            return self.reset()[0], np.zeros(self.num_envs), no_flags, no_flags, {}
        rewards = self._reward_scale * np.array(self._map_players(Player.step, actions), float)
        self._returns += rewards
        done = is_active & [player.is_done for player in self.players]
        terminated = done & [player.is_terminated for player in self.players]
        info = {"is_success": self._returns > 0, "_is_success": done}
        return self._stack_frames(), rewards, terminated, done & ~terminated, info

    def close_extras(self, **_: Any) -> None:
        wait([self._pool.submit(player.close) for player in self.players])
        self._pool.shutdown()

    def _assign_log_paths(self) -> None:
        self.log_directory = self.log_directory or Path(tempfile.mkdtemp(prefix="conspec-unity-"))
        self.log_directory.mkdir(parents=True, exist_ok=True)
        for index, player in enumerate(self.players):
            player.log_path = self.log_directory.absolute() / f"player-{index}.log"

    def _stack_frames(self) -> np.ndarray:
        return np.stack([player.frame for player in self.players])

    def _map_players(self, method: Callable[[Player, int], Any], arguments: np.ndarray) -> list[Any]:
        futures = [self._pool.submit(method, *pair) for pair in zip(self.players, arguments.tolist(), strict=True)]
        wait(futures)
        try:
            return [future.result() for future in futures]
        except (UnityException, SimulatorError) as error:
            self.close()
            is_timeout = isinstance(error, UnityTimeOutException)
            reason = f"no answer in {self._timeout} s. Without a display, use xvfb-run" if is_timeout else error
            failed_player = next(self.players[index] for index, future in enumerate(futures) if future.exception())
            raise SimulatorError(
                f"The Unity player {self._path} failed: {str(reason).rstrip('.')}. Its log is {failed_player.log_path}"
            ) from error
