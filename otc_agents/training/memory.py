"""Refuses a replay that would run out of memory hours into a run."""

from contextlib import suppress
from pathlib import Path

import psutil

from otc_agents.errors import InputError

_HEADROOM = 500_000_000  # batches, checkpoints and the environments


def available_bytes() -> int:
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, if there is one
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        available = min(available, limit - psutil.Process().memory_info().rss)
    return available


def check_replay_fits(capacity: int, bytes_per_frame: int) -> None:
    room = max(0, available_bytes() - _HEADROOM)
    if capacity * bytes_per_frame > room:
        fits = int(room * 0.9 / bytes_per_frame) // 1000 * 1000
        raise InputError(
            f"replay.capacity={capacity} needs {capacity * bytes_per_frame / 1e9:.1f} GB of memory, "
            f"and {room / 1e9:.1f} GB is free for it. Close other programs, or start a run with replay.capacity={fits}."
        )
