"""A Unity player's process, which is killed when its parent exits."""

import subprocess
from pathlib import Path

# `read` returns when the parent's end of the pipe closes, which the kernel does however the parent exits.
WATCHDOG_SCRIPT = 'read -r line; kill -s KILL -- "-$1"'


class PlayerProcess:
    """Starts `command` in a new process group, with its output appended to `log_path`."""

    def __init__(self, command: list[str], log_path: Path) -> None:
        # New sessions keep Ctrl-C and signals to the parent's group from reaching either process.
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG_SCRIPT, "watchdog", str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self) -> None:
        """Kill what is left of the process group, and wait for the player to exit."""
        if self._watchdog.returncode is None:
            self._watchdog.communicate(b"\n")
        self.process.wait()
