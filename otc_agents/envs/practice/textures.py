"""Paints the five themes, and the doors, items and hazards that look the same in all of them.

Only whole-number arithmetic is used, so every platform gets the same pixels.
"""

from functools import cache

import numpy as np

SIZE = 64
LEVELS = 4  # each is half the size of the one before; far surfaces use them, and so do not shimmer

# A theme's own four come first. Doors are in the order of their tiles.
(
    WALL, FLOOR, CEILING, HURDLE, PIT_SIDE, LAVA, BURNER, LIT_BURNER, KEY, ORB, PLATE, LEVER, BLOCK,
    EXIT, DOOR, LOCKED_DOOR, PUZZLE_DOOR, LEVER_DOOR,
) = range(18)  # fmt: skip

Colour = tuple[int, int, int]
Y, X = np.mgrid[:SIZE, :SIZE]
ACROSS, DOWN = abs(2 * X - 63) // 2, abs(2 * Y - 63) // 2  # distances from the middle
SQUARE, DIAMOND = np.maximum(ACROSS, DOWN), ACROSS + DOWN
CLEAR = (0, 0, 0)


@cache
def atlas() -> np.ndarray:
    """Texels as 0xBBGGRR, indexed [theme, (texture, level, x, y) flattened]."""
    shared = _hazards() + _items() + _doors()
    themes = (_ancient, _moorish, _industrial, _modern, _future)
    pictures = np.array([theme() + shared for theme in themes]).swapaxes(2, 3)  # theme, texture, x, y, rgb
    texels = np.zeros((*pictures.shape[:2], LEVELS, SIZE, SIZE), np.uint32)
    for level in range(LEVELS):
        side = SIZE >> level
        texels[:, :, level, :side, :side] = pictures @ [1, 1 << 8, 1 << 16]
        pictures = np.sum([pictures[:, :, x::2, y::2] for x in (0, 1) for y in (0, 1)], axis=0) // 4
    return texels.reshape(len(themes), -1)


def _paint(base: Colour, *layers: tuple[np.ndarray, Colour], grain: np.ndarray | int = 0) -> np.ndarray:
    picture = np.full((SIZE, SIZE, 3), base)
    for where, colour in layers:
        picture[where] = colour
    return (picture + np.expand_dims(grain, -1)).clip(0, 255)


def _noise(x: np.ndarray | int, y: np.ndarray | int, strength: int) -> np.ndarray:
    mixed = np.asarray((x * 7919 + y * 104_729 + 13) ** 2 // 97)
    return mixed % (2 * strength + 1) - strength


def _bricks(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The mortar, and a shade for each brick."""
    shifted = (X + Y // height % 2 * width // 2) % SIZE
    mortar = (shifted % width == 0) | (Y % height == 0)
    return mortar, _noise(shifted // width, Y // height, 12) + _noise(X, Y, 4)


def _disc(x: int, y: int, radius: int) -> np.ndarray:
    return (X - x) ** 2 + (Y - y) ** 2 <= radius**2


def _ancient() -> list[np.ndarray]:
    mortar, shade = _bricks(32, 8)
    joints, slabs = _bricks(32, 32)
    moss = Y + _noise(X // 2, 0, 3) > 59
    frieze = (Y >= 16) & (Y < 24)
    carving = frieze & (abs(X % 16 - 8) + 2 * abs(Y - 20) < 6)
    return [
        _paint(
            (196, 168, 124),
            (mortar, (140, 116, 84)),
            (frieze, (150, 112, 78)),
            (carving, (214, 190, 146)),
            (moss, (104, 124, 76)),
            grain=shade,
        ),
        _paint((136, 128, 112), (joints, (92, 98, 74)), grain=slabs),
        _paint((112, 92, 70), (ACROSS > 26, (78, 58, 42)), grain=_noise(X // 2, Y // 16, 5)),
        _paint((224, 212, 186), (SQUARE > 28, (160, 144, 116)), grain=_noise(X // 2, Y // 2, 6)),
    ]


def _moorish() -> list[np.ndarray]:
    arch = (ACROSS**2 + 2 * (Y - 22) ** 2 < 330) | ((ACROSS < 14) & (Y >= 22))
    star = abs(X % 16 - 8) + abs(Y % 12 - 6) < 6
    lattice = arch & ((X + Y) % 8 > 1) & ((X - Y) % 8 > 1)
    return [
        _paint(
            (236, 220, 196),
            (arch, (176, 104, 72)),
            (lattice, (84, 48, 48)),
            (Y >= 46, (28, 104, 132)),
            ((Y >= 48) & star, (224, 232, 224)),
            grain=_noise(X, Y, 3),
        ),
        _paint((168, 104, 80), (DIAMOND < 24, (216, 192, 160)), (DIAMOND < 10, (40, 108, 124))),
        _paint((36, 56, 104), ((DIAMOND < 12) | (SQUARE < 8), (200, 176, 112)), (SQUARE > 29, (104, 72, 52))),
        _paint((56, 140, 156), (star, (232, 232, 220)), (SQUARE > 28, (24, 72, 96))),
    ]


def _industrial() -> list[np.ndarray]:
    mortar, shade = _bricks(16, 4)
    girder = ACROSS > 26
    tread = ((X + Y) % 8 == 0) & (X % 8 < 4) | ((X - Y) % 8 == 4) & (X % 8 >= 4)
    return [
        _paint(
            (124, 72, 58),
            (mortar, (84, 68, 62)),
            (abs(Y - 18) < 3, (132, 140, 144)),
            (girder, (64, 70, 78)),
            (girder & (Y % 8 == 4) & (ACROSS == 29), (160, 164, 168)),
            grain=np.where(girder, 0, shade),
        ),
        _paint((92, 98, 104), (tread, (124, 130, 136)), (SQUARE > 30, (52, 56, 60)), grain=_noise(X, Y, 3)),
        _paint((48, 50, 56), (DOWN > 26, (76, 80, 88)), (_disc(32, 32, 7), (255, 232, 180))),
        _paint((188, 164, 84), ((X + Y) // 8 % 2 == 0, (44, 44, 48))),
    ]


def _modern() -> list[np.ndarray]:
    window = (ACROSS < 22) & (Y > 12) & (Y < 42)
    skyline = window & (Y + _noise(X // 6, 1, 6) > 32)
    seams, planks = _bricks(64, 8)
    return [
        _paint(
            (232, 234, 238),
            ((ACROSS < 24) & (Y > 10) & (Y < 44), (72, 76, 84)),
            (window, (164, 204, 236)),
            (skyline, (116, 144, 176)),
            (Y > 60, (120, 124, 132)),
        ),
        _paint((184, 144, 100), (seams, (140, 104, 70)), grain=planks),
        _paint((204, 206, 212), (SQUARE > 30, (168, 170, 178)), ((ACROSS < 18) & (DOWN < 5), (255, 255, 255))),
        _paint((96, 108, 128), (SQUARE > 28, (220, 224, 230))),
    ]


def _future() -> list[np.ndarray]:
    circuit = abs(Y - 24 - np.clip(ACROSS - 10, 0, 10)) < 1
    return [
        _paint(
            (60, 68, 120),
            ((ACROSS > 29) | (Y % 16 == 0), (36, 42, 80)),
            (circuit | (Y == 60), (72, 220, 240)),
            (_disc(32, 42, 2), (236, 96, 200)),
            grain=_noise(X // 32, Y // 16, 5),
        ),
        _paint((44, 50, 78), (DIAMOND == 20, (72, 88, 140)), (SQUARE > 30, (52, 132, 168))),
        _paint((10, 10, 28), (_noise(X, Y, 90) == 0, (220, 224, 255)), (SQUARE > 30, (44, 48, 92))),
        _paint((164, 180, 212), (SQUARE > 27, (72, 220, 240))),
    ]


def _hazards() -> list[np.ndarray]:
    heat = np.stack([64 + 3 * Y, 16 + Y * Y // 40, np.full_like(Y, 12)], axis=-1)
    cracks = abs(abs(X % 32 - 16) + abs((Y + X // 32 * 16) % 32 - 16) + _noise(X // 3, Y // 3, 3) - 14) < 3
    slots = (X % 8 > 2) & (SQUARE < 28)
    return [
        heat,
        _paint((232, 72, 16), (cracks, (255, 168, 40)), grain=_noise(X // 4, Y // 4, 10)),
        _paint((72, 64, 64), (slots, (88, 20, 12))),
        _paint((224, 72, 24), (slots, (255, 216, 96))),
    ]


def _items() -> list[np.ndarray]:
    bow = _disc(32, 15, 14) & ~_disc(32, 15, 6)
    blade = (ACROSS < 5) & (Y > 24) | (X > 32) & (X < 48) & (Y > 42) & (Y % 12 > 4) & (Y < 61)
    return [
        _paint(CLEAR, (bow | blade, (255, 216, 32)), ((bow | blade) & (X < 30), (255, 244, 140))),
        _paint(
            CLEAR,
            (_disc(32, 32, 22), (32, 104, 255)),
            (_disc(30, 30, 16), (72, 168, 255)),
            (_disc(26, 26, 7), (220, 244, 255)),
        ),
        _paint((148, 64, 212), ((SQUARE > 20) & (SQUARE < 26), (244, 224, 255))),
        _paint((24, 184, 204), (_disc(32, 32, 22) & ~_disc(32, 32, 15) | _disc(32, 32, 6), (232, 255, 255))),
        _paint((160, 80, 224), (abs(ACROSS - DOWN) < 3, (212, 168, 248)), (SQUARE > 27, (88, 36, 140))),
    ]


def _doors() -> list[np.ndarray]:
    def door(colour: Colour, sign: np.ndarray, ink: Colour = (250, 250, 250)) -> np.ndarray:
        return _paint(colour, (sign, ink), ((ACROSS > 28) | (Y < 3), (52, 44, 40)), grain=8 - Y // 4)

    arrow = (Y > 12) & (Y < 32) & (ACROSS < Y - 12) | (Y >= 32) & (Y < 50) & (ACROSS < 7)
    keyhole = _disc(32, 26, 8) | (Y > 26) & (Y < 48) & (ACROSS < (Y - 18) // 4)
    return [
        door((255, 216, 48), arrow, ink=(128, 76, 8)),
        door((40, 184, 80), (DIAMOND < 16) & (DIAMOND > 9)),
        door((208, 32, 56), keyhole, ink=(255, 216, 32)),
        door((148, 64, 212), (SQUARE < 14) & (SQUARE > 8)),
        door((24, 184, 204), _disc(32, 32, 15) & ~_disc(32, 32, 10)),
    ]
