"""Draws what the player sees, at any size.

Each column of the picture follows one ray across the map, near to far. Every tile that it crosses paints
its floor and ceiling, and every step up or down paints a face, until `top` and `bottom` meet.
"""

import numpy as np
from numba import njit, uint64

from otc_agents.envs.practice import textures, world
from otc_agents.envs.practice.textures import LEVELS, SIZE
from otc_agents.envs.practice.world import (
    BLOCK_HEIGHT,
    BLOCK_SIDE,
    COS,
    DOOR_HEIGHT,
    GROUND,
    SIN,
    TILE,
    WALL_HEIGHT,
)

EYE = 1.6
HORIZON = 0.46  # of the picture's height; the field of view is 90 degrees
FOG, DARKEST = 0.016, 0.4  # light lost per metre, and the least that is left
ITEM_SIDE, ITEM_TOP = 1.5, 2.2

SURFACE = np.full(len(GROUND), textures.FLOOR)  # the texture on top of each kind of tile
SURFACE[[world.HURDLE, world.PIT, world.BURNER, world.PLATE, world.LEVER]] = (
    textures.HURDLE, textures.LAVA, textures.BURNER, textures.PLATE, textures.LEVER,
)  # fmt: skip

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def draw(games: np.ndarray, lanes: np.ndarray, atlas: np.ndarray, frames: np.ndarray) -> None:
    """Fills `frames` (lane, row, column, rgb) with the views of `lanes`."""
    size = frames.shape[1]
    canvas = np.empty((size, size), np.uint32)
    reach = size / 2 / (np.arange(size) + 0.5 - int(size * HORIZON))  # a row's distance per metre of height
    items = np.empty((world.MAP_SIDE, 4), np.int64)
    for index, lane in enumerate(lanes):
        game = games[lane]
        for column in range(size):
            _draw_column(game, atlas[game["theme"]], reach, items, canvas[:, column], column)
        _develop(canvas, game["tint"], frames[index])


@_compiled
def _draw_column(
    game: np.void, atlas: np.ndarray, reach: np.ndarray, items: np.ndarray, pixels: np.ndarray, column: int
) -> None:
    size = len(pixels)
    focal, horizon = size / 2, int(size * HORIZON)
    cos, sin = COS[game["heading"]], SIN[game["heading"]]
    sideways = (column + 0.5) / focal - 1
    dx, dy = cos - sin * sideways + 1e-9, sin + cos * sideways + 1e-9
    from_x, from_y, eye = game["position"][0], game["position"][1], game["position"][2] + EYE
    sunlight = (0.86 - 0.14 * COS[game["sun"]] * np.sign(dx), 0.86 - 0.14 * SIN[game["sun"]] * np.sign(dy))

    def row(height: float, distance: float, top: int, bottom: int) -> int:
        return int(min(max(horizon + 0.5 + (eye - height) * focal / distance, top), bottom))

    def flat(texture: int, height: float, distance: float, top: int, bottom: int) -> None:
        if top < bottom:
            first, level = _find(texture, 1.5 * distance / focal)
            u, v, du, dv = from_x * SIZE / TILE, from_y * SIZE / TILE, dx * SIZE / TILE, dy * SIZE / TILE
            for at in range(uint64(top), uint64(bottom)):
                away = (eye - height) * reach[at]
                texel = atlas[first + _offset(level, int(u + du * away), int(v + dv * away))]
                pixels[at] = _shade(texel, _light(away))

    def face(
        texture: int, high: float, low: float, u: float, distance: float, light: float, top: int, bottom: int
    ) -> None:
        """An upright surface, whose texture reaches from the height `high` down to `low`."""
        if top < bottom:
            first, level = _find(texture, distance / focal)
            per_metre = (SIZE << 16) / (high - low)  # v is in fixed point
            v = int((high - eye + (top + 0.5 - horizon) * distance / focal) * per_metre)
            dv = int(distance / focal * per_metre)
            shade, across = int(light * _light(distance)), int(u * SIZE)
            for at in range(uint64(top), uint64(bottom)):
                texel = atlas[first + _offset(level, across, v >> 16)]
                v += dv
                if texel:  # items are clear around their edges
                    pixels[at] = _shade(texel, shade)

    block_near, block_far, block_axis = _meet_block(game, dx, dy)
    x, y = int(from_x / TILE), int(from_y / TILE)
    next_x, next_y = ((x + (dx > 0)) * TILE - from_x) / dx, ((y + (dy > 0)) * TILE - from_y) / dy
    top, bottom, seen = 0, size, 0
    kind = game["tiles"][x, y]
    roof = DOOR_HEIGHT if kind >= world.EXIT else WALL_HEIGHT
    while top < bottom:
        far = max(min(next_x, next_y), 1e-3)
        surface = SURFACE[kind] + (kind == world.BURNER and world.burners_lit(game))
        if block_near < far:
            foot = row(0.0, block_near, top, bottom)
            edge = row(BLOCK_HEIGHT, block_near, top, foot)
            along = from_x + dx * block_near if block_axis else from_y + dy * block_near
            u = (along - game["block"][1 - block_axis]) / BLOCK_SIDE + 0.5
            flat(surface, 0.0, block_near, foot, bottom)
            face(textures.BLOCK, BLOCK_HEIGHT, 0.0, u, block_near, sunlight[block_axis], edge, foot)
            bottom = row(BLOCK_HEIGHT, block_far, top, edge)
            face(textures.BLOCK, 99.0, -99.0, 0.0, block_near, 1.0, bottom, edge)  # its top, in the rim's colour
            block_near = np.inf
        if kind in (world.KEY, world.ORB):
            items[seen] = x, y, top, bottom
            seen += 1

        edge = row(GROUND[kind], far, top, bottom)
        flat(surface, GROUND[kind], far, edge, bottom)
        bottom = edge
        edge = row(roof, far, top, bottom)
        flat(textures.CEILING, roof, far, top, edge)
        top = edge

        if next_x < next_y:
            x, next_x = x + (1 if dx > 0 else -1), next_x + TILE / abs(dx)
            u, light = (from_y + dy * far) / TILE * np.sign(dx), sunlight[0]
        else:
            y, next_y = y + (1 if dy > 0 else -1), next_y + TILE / abs(dy)
            u, light = (from_x + dx * far) / TILE * -np.sign(dy), sunlight[1]
        u += world.MAP_SIDE  # keeps it positive
        before, kind = kind, game["tiles"][x, y]
        if before == world.PIT and kind != world.PIT:
            edge = row(0.0, far, top, bottom)
            face(textures.PIT_SIDE, 0.0, GROUND[before], u, far, 1.0, edge, bottom)
            bottom = edge
        roof = WALL_HEIGHT
        if kind == world.WALL:
            face(textures.WALL, WALL_HEIGHT, 0.0, u, far, light, top, bottom)
            top = bottom
        elif kind == world.HURDLE:
            edge = row(GROUND[kind], far, top, bottom)
            face(textures.HURDLE, GROUND[kind], 0.0, u, far, 0.8 * light, edge, bottom)
            bottom = edge
        elif kind >= world.EXIT:
            roof = DOOR_HEIGHT * world.door_lift(game, x, y)
            lintel = row(DOOR_HEIGHT, far, top, bottom)
            edge = row(roof, far, top, bottom) if roof else bottom
            face(textures.WALL, WALL_HEIGHT, 0.0, u, far, light, top, lintel)
            face(textures.EXIT + kind - world.EXIT, roof + DOOR_HEIGHT, roof, u, far, 1.0, lintel, edge)
            top = edge

    for item in range(seen - 1, -1, -1):
        x, y, top, bottom = items[item]
        to_x, to_y = (x + 0.5) * TILE - from_x, (y + 0.5) * TILE - from_y
        distance = to_x * cos + to_y * sin
        u = (distance * sideways - (to_y * cos - to_x * sin)) / ITEM_SIDE + 0.5
        if distance > 0.2 and 0 <= u < 1:
            high = ITEM_TOP + 0.1 * SIN[game["ticks"] % world.HEADINGS]
            head, foot = row(high, distance, top, bottom), row(high - ITEM_SIDE, distance, top, bottom)
            texture = textures.KEY if game["tiles"][x, y] == world.KEY else textures.ORB
            face(texture, high, high - ITEM_SIDE, u, distance, 1.0, head, foot)


@_compiled
def _meet_block(game: np.void, dx: float, dy: float) -> tuple[float, float, int]:
    """Where a ray enters and leaves the block, and the axis of the face that it hits."""
    middle_x = (game["block"][0] - game["position"][0]) / dx
    middle_y = (game["block"][1] - game["position"][1]) / dy
    half_x, half_y = BLOCK_SIDE / 2 / abs(dx), BLOCK_SIDE / 2 / abs(dy)
    near, far = max(middle_x - half_x, middle_y - half_y), min(middle_x + half_x, middle_y + half_y)
    return near if 0 < near < far else np.inf, far, int(middle_y - half_y > middle_x - half_x)


@_compiled
def _find(texture: int, metres_per_pixel: float) -> tuple[np.uint64, int]:
    """Where the right level of a texture starts in the atlas, and that level."""
    stride = metres_per_pixel * SIZE / TILE
    level = min((stride > 2) + (stride > 4) + (stride > 8), LEVELS - 1)
    if texture in (textures.KEY, textures.ORB):
        level = 0  # blurring would darken their clear edges
    return uint64((texture * LEVELS + level) * SIZE * SIZE), level


@_compiled
def _offset(level: int, u: int, v: int) -> np.uint64:
    return uint64(((u & SIZE - 1) >> level) * SIZE + ((v & SIZE - 1) >> level))


@_compiled
def _light(distance: float) -> int:
    return int(max(256 - 256 * FOG * distance, 256 * DARKEST))


@_compiled
def _shade(texel: int, light: int) -> int:
    """Scales red and blue in one product, and green in another."""
    return ((texel & 0xFF00FF) * light & 0xFF00FF00 | (texel & 0xFF00) * light & 0xFF0000) >> 8


@_compiled
def _develop(canvas: np.ndarray, tint: np.ndarray, frame: np.ndarray) -> None:
    red, green, blue = np.uint8(255 * tint[0]), np.uint8(255 * tint[1]), np.uint8(255 * tint[2])
    pixels, channels = canvas.ravel(), frame.ravel()
    for at in range(len(pixels)):
        channels[uint64(3 * at)] = (pixels[at] & 255) * red >> 8
        channels[uint64(3 * at + 1)] = (pixels[at] >> 8 & 255) * green >> 8
        channels[uint64(3 * at + 2)] = (pixels[at] >> 16 & 255) * blue >> 8
