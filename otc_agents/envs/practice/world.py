"""What a game consists of: the kinds of tile, their sizes in metres, and the record of one game's state."""

import math

import numpy as np
from numba import njit

TILE = 3.0
MAP_SIDE = 41  # tiles: five rooms of seven, and their walls

# The kinds from DOOR up all slide open.
WALL, FLOOR, HURDLE, PIT, BURNER, KEY, ORB, PLATE, LEVER, EXIT, DOOR, LOCKED_DOOR, PUZZLE_DOOR, LEVER_DOOR = range(14)

WALL_HEIGHT = 4.5
DOOR_HEIGHT = 3.3
BLOCK_SIDE, BLOCK_HEIGHT = 2.2, 1.25  # low enough to see over, too high to jump onto
GROUND = np.zeros(LEVER_DOOR + 1)  # the height of each kind's surface
GROUND[[WALL, HURDLE, PIT]] = WALL_HEIGHT, 0.7, -0.9

PLAYING, CLIMBED, OVER = range(3)
SHUT = -1
DOOR_TICKS = 12
BURNER_TICKS = 100

# A tick turns the camera by one heading. Rounding keeps the table the same on every platform.
HEADINGS = 100
COS = np.array([round(math.cos(math.tau * turn / HEADINGS), 6) for turn in range(HEADINGS)])
SIN = np.roll(COS, HEADINGS // 4)

# Maps are indexed [x, y]. Turning right goes from +x towards +y.
GAME = np.dtype(
    [
        ("tiles", np.uint8, (MAP_SIDE, MAP_SIDE)),
        ("opened_at", np.int32, (MAP_SIDE, MAP_SIDE)),  # a door's tick of opening, or SHUT
        ("position", np.float64, 3),
        ("velocity", np.float64, 3),
        ("heading", np.int64),
        ("block", np.float64, 2),  # its centre; zero on a floor without one
        ("block_range", np.float64, (2, 2)),  # the least and the most, for each axis
        ("puzzle_door", np.int64, 2),
        ("lever_door", np.int64, 2),
        ("lever_ticks", np.int64),  # until the lever's door shuts
        ("ticks", np.int64),  # on this floor
        ("keys", np.int64),
        ("time", np.int64),
        ("floor", np.int64),
        ("state", np.int64),
        ("bonus", np.float64),  # the reward for a key or a door
        ("theme", np.int64),
        ("tint", np.float64, 3),
        ("sun", np.int64),  # the heading that the light comes from
    ],
    align=True,
)


@njit(cache=True)
def door_lift(game: np.void, x: int, y: int) -> float:
    """How far a door has slid up, from 0 to 1."""
    opened_at = game["opened_at"][x, y]
    return 0.0 if opened_at == SHUT else min(1.0, (game["ticks"] - opened_at) / DOOR_TICKS)


@njit(cache=True)
def burners_lit(game: np.void) -> bool:
    return game["ticks"] // BURNER_TICKS % 2 == 1
