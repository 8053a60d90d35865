"""Finds the player in what the user names as the build."""

import os
import shlex
from pathlib import Path

from otc_agents.errors import InputError

_PLAYERS = ("*.x86_64", "*/*.x86_64", "Contents/MacOS/*", "*.app/Contents/MacOS/*", "*/*.app/Contents/MacOS/*")


def find_player(build: str | Path | None) -> Path:
    if not build:
        raise InputError(
            "ObstacleTower-v0 needs the Unity v4.1 player. Set env.build to it or its folder, "
            "or use env.id=PracticeTower-v0, which needs no build."
        )
    path = Path(build).expanduser().absolute()
    found = [path] if path.is_file() else [player for pattern in _PLAYERS for player in path.glob(pattern)]
    if len(found) != 1 or path.suffix == ".zip":
        raise InputError(
            f"env.build={build} is not one player. Name obstacletower.x86_64, obstacletower.app, "
            "or the unpacked folder that holds it."
        )
    if not os.access(found[0], os.X_OK):
        raise InputError(f"The player may not be run. Allow it: chmod +x {shlex.quote(str(found[0]))}")
    return found[0]
