"""A perspective ray caster for objects in a walled square arena."""

import numpy as np

from conspec_envs.compilation import compile_kernel

kernel = compile_kernel(error_model="numpy", fastmath={"contract"})

ARENA_HALF_WIDTH, WALL_HEIGHT = 4.0, 2.0
TAN_HALF_FOV = 0.8  # the tangent of half the field of view, which is 77 degrees
NEAR_PLANE = 0.05  # nothing closer is drawn
SKY_COLOUR = (170.0, 205.0, 245.0)
LIGHT = (-0.36, -0.48, 0.8)  # the direction towards the light source
AMBIENT = 0.6

CAMERA = np.dtype([("position", np.float64, 3), ("heading", np.float64)])  # heading 0 is +y; left is positive
SCENE_OBJECT = np.dtype(
    [
        ("shape", np.int64),  # negative for an empty slot
        ("position", np.float64, 3),
        ("heading", np.float64),
        ("scale", np.float64),
        ("colour", np.float64, 3),
    ]
)
Vector = tuple[float, float, float]


@kernel
def render_scene(
    cameras: np.ndarray, objects: np.ndarray, primitives: np.ndarray, starts: np.ndarray, colours: np.ndarray, size: int
) -> np.ndarray:
    """Return frames (B, size, size, 3) for `cameras` (B,), `objects` (B, N) and the wall and floor `colours` (2, 3).

    Shape s consists of `primitives[starts[s] : starts[s + 1]]`.
    A pixel's ray is (right, 1, up) in camera coordinates, so a distance along it is also a depth.
    """
    frames = np.empty((len(cameras), size, size, 3), np.uint8)
    pixels, depths = np.empty((size, size), np.uint32), np.empty((size, size))
    offsets = TAN_HALF_FOV * (2 * (np.arange(size) + 0.5) / size - 1)
    for index, camera in enumerate(cameras):
        _draw_room(camera, colours, offsets, pixels, depths)
        for body in objects[index]:
            if body.shape >= 0:
                for primitive in primitives[starts[body.shape] : starts[body.shape + 1]]:
                    _draw_primitive(camera, body, primitive, offsets, pixels, depths)
        _unpack_pixels(pixels.reshape(-1), frames[index].reshape(-1))
    return frames


@kernel
def _rotate(vector: Vector, angle: float) -> Vector:
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1], vector[2]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _transform(matrix: np.ndarray, vector: Vector) -> Vector:
    return _dot(matrix[0], vector), _dot(matrix[1], vector), _dot(matrix[2], vector)


@kernel
def _draw_room(
    camera: np.record, colours: np.ndarray, offsets: np.ndarray, pixels: np.ndarray, depths: np.ndarray
) -> None:
    x, y, eye = camera.position
    size = len(offsets)
    wall_depths, wall_pixels = np.empty(size), np.empty(size, np.uint32)
    cos, sin = np.cos(camera.heading), np.sin(camera.heading)
    for column, right in enumerate(offsets):
        along_x, along_y = cos * right - sin, sin * right + cos
        to_x = abs((np.copysign(ARENA_HALF_WIDTH, along_x) - x) / along_x)
        to_y = abs((np.copysign(ARENA_HALF_WIDTH, along_y) - y) / along_y)
        to_wall = min(to_x, to_y)
        facing = -np.copysign(1, along_x) * LIGHT[0] if to_x < to_y else -np.copysign(1, along_y) * LIGHT[1]
        wall_depths[column] = to_wall
        wall_pixels[column] = _pack_pixel(0.82 + 0.3 * facing, (colours[0, 0], colours[0, 1], colours[0, 2]))
    sky_pixel = _pack_pixel(1.0, SKY_COLOUR)
    for row in range(size):
        down = offsets[row]
        floor_depth = eye / down
        floor_pixel = _pack_pixel(1 - 0.025 * floor_depth, (colours[1, 0], colours[1, 1], colours[1, 2]))
        for column in range(size):
            depth, pixel = wall_depths[column], wall_pixels[column]
            height = eye - down * depth
            if height > WALL_HEIGHT:
                depth, pixel = np.inf, sky_pixel
            if height < 0:
                depth, pixel = floor_depth, floor_pixel
            depths[row, column] = depth
            pixels[row, column] = pixel


@kernel
def _pack_pixel(shade: float, colour: Vector) -> np.uint32:
    """Return `shade * colour` with one byte per channel, red lowest, so that loops over pixels vectorise."""
    red, green, blue = np.uint8(shade * colour[0]), np.uint8(shade * colour[1]), np.uint8(shade * colour[2])
    return np.uint32(red | green << 8 | blue << 16)


@kernel
def _unpack_pixels(pixels: np.ndarray, channels: np.ndarray) -> None:
    for offset in range(len(pixels)):
        pixel = pixels[offset]
        channels[np.uintp(3 * offset)] = pixel
        channels[np.uintp(3 * offset + 1)] = pixel >> 8
        channels[np.uintp(3 * offset + 2)] = pixel >> 16


@kernel
def _compute_pixel_bounds(
    camera: np.record, body: np.record, primitive: np.record, size: int
) -> tuple[int, int, int, int]:
    """Return the row and column ranges of the projected bounding box.

    If the near plane cuts the box, they cover the entire frame, except for a sphere outside the field of view.
    """
    rotation = body.heading - camera.heading
    cos, sin = np.cos(rotation), np.sin(rotation)
    eye, position = camera.position, body.position
    displacement = _rotate((position[0] - eye[0], position[1] - eye[1], 0.0), -camera.heading)
    top, bottom, left, right, clipped_count = np.inf, -np.inf, np.inf, -np.inf, 0
    is_left = is_right = is_below = True
    for corner in range(8):
        x = body.scale * (primitive.centre[0] + primitive.extent[0] * (2 * (corner & 1) - 1))
        y = body.scale * (primitive.centre[1] + primitive.extent[1] * ((corner & 2) - 1))
        z = body.scale * (primitive.centre[2] + primitive.extent[2] * ((corner & 4) // 2 - 1))
        depth = displacement[1] + sin * x + cos * y
        lateral, vertical = displacement[0] + cos * x - sin * y, eye[2] - position[2] - z
        is_left &= lateral < -TAN_HALF_FOV * depth
        is_right &= lateral > TAN_HALF_FOV * depth
        is_below &= vertical > TAN_HALF_FOV * depth
        if depth < NEAR_PLANE:
            clipped_count += 1
            continue
        across, down = lateral / depth, vertical / depth
        top, bottom, left, right = min(top, down), max(bottom, down), min(left, across), max(right, across)
    if clipped_count == 8 or (not primitive.is_cube and (is_left or is_right or is_below)):
        return 0, 0, 0, 0
    if clipped_count:
        return 0, size, 0, size

    def find_pixel(edge: float) -> int:
        return min(max(int(size * (edge / TAN_HALF_FOV + 1) / 2 + 0.5), 0), size)

    return find_pixel(top), find_pixel(bottom), find_pixel(left), find_pixel(right)


@kernel
def _intersect_sphere(origin: Vector, ray: Vector) -> tuple[float, Vector]:
    """Return the distance to the unit sphere (NaN for a miss), and the normal."""
    squared_length, projection = _dot(ray, ray), _dot(origin, ray)
    discriminant = projection * projection - squared_length * (_dot(origin, origin) - 1)
    distance = (-projection - np.sqrt(discriminant)) / squared_length
    return distance, (origin[0] + distance * ray[0], origin[1] + distance * ray[1], origin[2] + distance * ray[2])


@kernel
def _intersect_cube(origin: Vector, ray: Vector) -> tuple[float, Vector]:
    entry_distance, exit_distance, face = -np.inf, np.inf, 0
    for axis in range(3):
        middle, half_width = -origin[axis] / ray[axis], abs(1 / ray[axis])
        if middle - half_width > entry_distance:
            entry_distance, face = middle - half_width, axis
        exit_distance = min(exit_distance, middle + half_width)
    side = -np.copysign(1.0, ray[face])
    normal = side * (face == 0), side * (face == 1), side * (face == 2)
    return entry_distance if entry_distance <= exit_distance else np.nan, normal


@kernel
def _draw_primitive(
    camera: np.record,
    body: np.record,
    primitive: np.record,
    offsets: np.ndarray,
    pixels: np.ndarray,
    depths: np.ndarray,
) -> None:
    first_row, last_row, first_column, last_column = _compute_pixel_bounds(camera, body, primitive, len(offsets))
    if first_row == last_row or first_column == last_column:
        return
    # The camera, its axes and the light, in the space where the primitive is the unit sphere or cube.
    matrix, rotation, scale = primitive.to_unit, camera.heading - body.heading, 1 / body.scale
    eye, position, centre = camera.position, body.position, primitive.centre
    x, y, z = _rotate((eye[0] - position[0], eye[1] - position[1], eye[2] - position[2]), -body.heading)
    origin = _transform(matrix, (scale * x - centre[0], scale * y - centre[1], scale * z - centre[2]))
    right = _transform(matrix, _rotate((scale, 0.0, 0.0), rotation))
    forward = _transform(matrix, _rotate((0.0, scale, 0.0), rotation))
    up, light_direction = _transform(matrix, (0.0, 0.0, scale)), _rotate(LIGHT, -body.heading)
    normal_matrix = matrix.T
    colour = body.colour[0], body.colour[1], body.colour[2]
    if primitive.colour[0] >= 0:
        colour = np.float64(primitive.colour[0]), np.float64(primitive.colour[1]), np.float64(primitive.colour[2])
    for row in range(first_row, last_row):
        for column in range(first_column, last_column):
            across, down = offsets[column], offsets[row]
            ray = (
                forward[0] + across * right[0] - down * up[0],
                forward[1] + across * right[1] - down * up[1],
                forward[2] + across * right[2] - down * up[2],
            )
            distance, normal = _intersect_cube(origin, ray) if primitive.is_cube else _intersect_sphere(origin, ray)
            if NEAR_PLANE < distance < depths[row, column]:
                depths[row, column], normal = distance, _transform(normal_matrix, normal)
                diffuse = _dot(normal, light_direction) / np.sqrt(_dot(normal, normal))
                shade = AMBIENT + (1 - AMBIENT) * diffuse
                pixels[row, column] = _pack_pixel(shade, colour)
