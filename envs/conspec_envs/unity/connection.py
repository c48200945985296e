"""The mlagents-envs connection to one Unity player, modified to listen on loopback only."""

import atexit
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from mlagents_envs import rpc_utils
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import add_UnityToExternalProtoServicer_to_server
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityEnvironmentException
from mlagents_envs.rpc_communicator import RpcCommunicator, UnityToExternalServicerImplementation
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

from conspec_envs.unity.process import PlayerProcess

SHUTDOWN_TIMEOUT_SECONDS = 2  # for a player to quit before it is killed


class _ImageBytes(rpc_utils.OffsetBytesIO):
    """Fixes `fileno` and `seek`, which Pillow uses to determine a file's length."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.fp.seek(offset + self.offset * (whence == io.SEEK_SET), whence) - self.offset


rpc_utils.OffsetBytesIO = _ImageBytes


class _LoopbackCommunicator(RpcCommunicator):
    def create_server(self) -> None:
        """Bind to loopback. The base class binds a fixed port on every interface, without authentication."""
        self.server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
        self.unity_to_external = UnityToExternalServicerImplementation()
        add_UnityToExternalProtoServicer_to_server(self.unity_to_external, self.server)
        self.port = self.server.add_insecure_port("127.0.0.1:0")  # the operating system assigns a free port
        self.server.start()
        self.is_open = True


class Connection(UnityEnvironment):
    """Starts the player at `path`, which writes its log to `log_path` and runs `time_scale` times real time."""

    def __init__(self, path: str, seed: int, timeout: int, time_scale: float, log_path: Path) -> None:
        self._path = path
        self._log_path = log_path
        self._player: PlayerProcess | None = None
        engine = EngineConfigurationChannel()
        # The frame rates are those of mlagents-learn: unlimited rendering, and a fixed simulated time per frame.
        engine.set_configuration_parameters(time_scale=time_scale, target_frame_rate=-1, capture_frame_rate=60)
        try:
            # Without a file name the base class starts no process, whose output it would discard.
            super().__init__(None, seed=seed, timeout_wait=timeout, side_channels=[engine])
        except BaseException:  # the base class keeps its port if the player dies while starting
            self.close()
            raise

    def _get_communicator(self, worker_id: int, base_port: int, timeout_wait: int) -> RpcCommunicator:
        communicator = _LoopbackCommunicator(timeout_wait=timeout_wait)
        self._port = communicator.port
        return communicator

    def _send_academy_parameters(self, init_parameters: Any) -> Any:
        """Start the player, now that the port is open, and perform the handshake."""
        command = [self._path, *self._executable_args(), "-logFile", str(self._log_path)]
        try:
            self._player = PlayerProcess(command, self._log_path)
        except OSError as error:
            raise UnityEnvironmentException(f"it cannot be started: {error}") from error
        self._process = self._player.process
        return super()._send_academy_parameters(init_parameters)

    def close(self) -> None:
        atexit.unregister(self._close)
        self._close(SHUTDOWN_TIMEOUT_SECONDS)
        if self._player:
            self._player.kill()
