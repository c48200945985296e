"""The actions on each room's shortest paths, for generating offline data sets."""

import numpy as np

from conspec_envs.key_to_door.rooms import MOVES, SIDE, Room, list_stages


def compute_route_actions(keys: int, wait: int) -> np.ndarray:
    """Return a mask (steps, actions) of the actions on a shortest path. In a waiting room, all are allowed."""
    return np.concatenate([np.tile(_find_route_actions(room), (steps, 1)) for room, steps in list_stages(keys, wait)])


def _find_route_actions(room: Room) -> np.ndarray:
    """Return a mask (actions,) for the paths from the start to each key cell or, without a key, to the door."""
    goals = room.find_cells("k") if room.find_cells("k").size else room.find_cells("D")
    walls = set(room.find_cells("#").tolist())
    visited: dict[int, set[int]] = {int(room.find_cells("A")[0]): set()}  # by cell: the actions of its shortest routes
    frontier = dict(visited)
    while frontier:
        reached: dict[int, set[int]] = {}
        for cell, actions in frontier.items():
            for action, (down, right) in enumerate(MOVES):
                row, column = cell // SIDE + down, cell % SIDE + right
                if 0 <= row < SIDE and 0 <= column < SIDE and (target := row * SIDE + column) not in {*walls, *visited}:
                    reached.setdefault(target, set()).update(actions, [action])
        visited, frontier = visited | reached, reached
    return np.array([not goals.size or any(action in visited[goal] for goal in goals) for action in range(len(MOVES))])
