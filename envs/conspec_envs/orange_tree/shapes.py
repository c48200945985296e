"""The scene's objects. Each consists of scaled cubes and spheres, and stands on the floor at the origin.

x is right, y is forward and z is up. The four selectable objects are all about one unit wide.
"""

import functools
import itertools

import numpy as np

BOX, TABLE, BALL, SPIKED_BALL, APPLE, TREE = range(6)
FLAT, NOT_FLAT = (BOX, TABLE), (BALL, SPIKED_BALL)
HEIGHT = 0.8  # of a box and of a table

PRIMITIVE = np.dtype(
    [
        ("is_cube", np.bool_),
        ("centre", np.float32, 3),
        ("to_unit", np.float32, (3, 3)),  # maps it onto the unit sphere, or the cube from -1 to 1
        ("extent", np.float32, 3),  # half the sides of its bounding box
        ("colour", np.float32, 3),  # negative to inherit the object's colour
    ]
)
Triple = tuple[float, float, float]
INHERITED_COLOUR: Triple = (-1, -1, -1)


def _build_primitive(
    is_cube: bool, centre: Triple, radii: Triple, colour: Triple = INHERITED_COLOUR, axis: Triple = (1, 0, 0)
) -> tuple:
    """Return a `PRIMITIVE` record. The first of `radii` lies along `axis`."""
    basis = np.linalg.qr(np.column_stack([axis, np.eye(3)]))[0]
    stretched = basis * radii
    extent = np.abs(stretched).sum(1) if is_cube else np.linalg.norm(stretched, axis=1)
    return is_cube, centre, np.linalg.inv(stretched), extent, colour


_build_cube = functools.partial(_build_primitive, True)
_build_sphere = functools.partial(_build_primitive, False)
_CORNERS = list(itertools.product((-1, 1), repeat=2))
_SPIKE_AXES: list[Triple] = [(1, 0, 0), (0, 1, 0), (0, 0, 1), *((x, y, 1) for x, y in _CORNERS)]
_ORANGES = [(0.75 * np.cos(angle), 0.75 * np.sin(angle), 1.95) for angle in np.linspace(0, 2 * np.pi, 7)[1:]]
_PRIMITIVES_BY_SHAPE = [
    [_build_cube((0, 0, HEIGHT / 2), (0.42, 0.42, HEIGHT / 2))],
    [_build_cube((0, 0, HEIGHT - 0.1), (0.5, 0.5, 0.1))]
    + [_build_cube((0.38 * x, 0.38 * y, HEIGHT / 2 - 0.1), (0.08, 0.08, HEIGHT / 2 - 0.1)) for x, y in _CORNERS],
    [_build_sphere((0, 0, 0.5), (0.5, 0.5, 0.5))],
    [_build_sphere((0, 0, 0.55), (0.34, 0.34, 0.34))]
    + [_build_sphere((0, 0, 0.55), (0.62, 0.1, 0.1), axis=axis) for axis in _SPIKE_AXES],
    [
        _build_sphere((0, 0, 0.16), (0.17, 0.17, 0.16), (200, 30, 30)),
        _build_sphere((0.04, 0, 0.34), (0.08, 0.04, 0.04), (40, 140, 40)),
    ],
    [
        _build_cube((0, 0, 1), (0.15, 0.15, 1), (120, 80, 40)),
        _build_sphere((0, 0, 2.6), (1.05, 1.05, 0.75), (40, 140, 50)),
    ]
    + [_build_sphere(centre, (0.17, 0.17, 0.17), (255, 140, 0)) for centre in _ORANGES],
]

PRIMITIVES = np.array(list(itertools.chain(*_PRIMITIVES_BY_SHAPE)), PRIMITIVE)
STARTS = np.cumsum([0, *map(len, _PRIMITIVES_BY_SHAPE)])  # shape s is PRIMITIVES[STARTS[s] : STARTS[s + 1]]
