"""The rooms, their colours, and the order in which an episode visits them."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

Colour = tuple[int, int, int]

SIDE = 5
APPLE_COUNT = 6
MAX_WAIT = 2000
EXIT_REWARD = 10.0
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left, right

FLOOR: Colour = (204, 204, 204)
WALL: Colour = (25, 25, 25)
AGENT: Colour = (228, 148, 109)
DOOR: Colour = (134, 206, 235)
APPLE: Colour = (140, 178, 0)


@dataclass(frozen=True)
class Room:
    """`layout` lists the rows: `#` wall, `A` start, `D` door, `k` possible key cell, `a` possible apple cell."""

    layout: str
    key_colour: Colour = FLOOR

    def find_cells(self, symbol: str) -> np.ndarray:
        """Return the indices, `row * SIDE + column`, of the cells marked `symbol`."""
        return np.flatnonzero(np.array(list("".join(self.layout.split()))) == symbol)


KEY_ROOMS = (
    Room("##### #.k.# #..## #.A.# #####", (159, 81, 44)),
    Room("k#### kD.A# k#..# .#..# .####", (127, 0, 255)),
    Room("##### ...#. ...#k ##ADk ##.#k", (204, 204, 0)),
    Room("##### .#.#. A#.#. .Dk#. ##...", (204, 0, 0)),
    # The paper has at most four keys. In each room below, 30 to 45% of random walks reach the key.
    Room("#.k.# ##D## #.A.# ##.## #####", (0, 102, 204)),
    Room("##### #.A## ##D## #kk.# #...#", (0, 153, 102)),
    Room("..### k#### kDA.# ##.## #####", (255, 0, 153)),
    Room("##### #..## #A.## #D### .k..#", (255, 128, 0)),
)
WAITING_ROOM = Room("aaaaa aaaaa aaaaa aaaAa aaaaa")
EXIT_ROOM = Room(".#### .#A## .D.## .#.## #####")
TWO_KEY_EXIT_ROOM = Room(".#### .#A## .#.## .D.## #####")
MAX_KEYS = len(KEY_ROOMS)


def get_default_wait(keys: int) -> int:
    """Return the number of steps in each waiting room, from the paper's Figure 6."""
    return 85 if keys == 1 else 45


def list_stages(keys: int, wait: int) -> list[tuple[Room, int]]:
    """Return the rooms of one episode in order, each with its number of steps."""
    if not isinstance(keys, Integral) or not 1 <= keys <= MAX_KEYS:
        raise ValueError(f"keys={keys!r}: must be an integer from 1 to {MAX_KEYS}")
    if not isinstance(wait, Integral) or not 1 <= wait <= MAX_WAIT:
        raise ValueError(f"wait={wait!r}: must be an integer from 1 to {MAX_WAIT}")
    stages = []
    for index, room in enumerate(KEY_ROOMS[:keys]):
        stages += [(room, 15 if index else 10), (WAITING_ROOM, wait)]
    return [*stages, (TWO_KEY_EXIT_ROOM if keys == 2 else EXIT_ROOM, 10)]
