"""The environments that an agent plays, behind one small interface.

The caller orders resets and steps, and collects whichever are done, so that real players need not keep pace.
Nothing here resets by itself: the caller sees an episode's true last frame, and then orders a reset.
So no transition can ever join two episodes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from otc_agents.settings.schema import EnvSettings

NO_LANES = np.zeros(0, int)


class Starts(NamedTuple):
    lanes: np.ndarray
    frames: np.ndarray


class Outcome(NamedTuple):
    lanes: np.ndarray
    frames: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    floors: np.ndarray  # NaN outside a tower
    clocks: np.ndarray  # the time left; likewise
    keys: np.ndarray  # likewise


class Pool(ABC):
    """A subclass supplies `reset` and `step`. Here they run on the caller's thread, and no lane is ever lost."""

    action_count: int
    frames_per_second: float
    plays_meanwhile = False  # whether orders are carried out while the caller does something else
    bar_rows = 0  # at the top of a frame, which show no part of the scene
    mirrored_actions: np.ndarray | None = None  # each one's mirror image, if the game is symmetric

    def __init__(self, settings: EnvSettings, rng: np.random.Generator, filmed: bool) -> None:
        self.settings, self.rng, self.filmed = settings, rng, filmed
        self.film: list[np.ndarray] = []  # if filmed, a picture of lane 0 after each of its game steps
        self.frame_shape: tuple[int, ...] = settings.picture_shape
        self.frame_dtype: np.dtype = np.dtype(np.uint8)
        self._starts: list[Starts] = []
        self._ordered = NO_LANES, NO_LANES  # lanes, and their actions

    def order_resets(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> None:
        self._starts.append(Starts(lanes, self.reset(lanes, seeds)))

    def order_steps(self, lanes: np.ndarray, actions: np.ndarray) -> None:
        self._ordered = np.append(self._ordered[0], lanes), np.append(self._ordered[1], actions)

    def started(self) -> list[Starts]:
        """The resets that are done."""
        starts, self._starts = self._starts, []
        return starts

    def stepped(self, most: int | None = None) -> Outcome:
        """Up to `most` of the steps that are done. It may wait a moment for news, and still return none."""
        lanes, actions = (part[:most] for part in self._ordered)
        self._ordered = self._ordered[0][len(lanes) :], self._ordered[1][len(lanes) :]
        return self.step(lanes, actions) if len(lanes) else self._no_outcome()

    def lost(self) -> np.ndarray:
        """Lanes whose step will never come, because their player failed. They need a reset."""
        return NO_LANES

    @property
    def replaced(self) -> int:
        """The number of players that have failed so far."""
        return 0

    @property
    def same_build(self) -> dict[str, str | None]:
        """Settings that give another pool this very player, whatever becomes of its source."""
        return {}

    def cancel(self) -> None:
        """Forgets every order. All lanes then need a reset."""
        self._starts, self._ordered = [], (NO_LANES, NO_LANES)

    @abstractmethod
    def reset(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        """Starts new episodes, on training seeds unless others are given. Returns their first frames."""

    @abstractmethod
    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Outcome: ...

    @abstractmethod
    def close(self) -> None: ...

    def _no_outcome(self) -> Outcome:
        numbers, flags = np.zeros(0), np.zeros(0, bool)
        frames = np.zeros((0, *self.frame_shape), self.frame_dtype)
        return Outcome(NO_LANES, frames, numbers, flags, flags, numbers, numbers, numbers)

    def _shrink(self, pictures: np.ndarray) -> np.ndarray:
        count, height, width = pictures.shape[:3]
        pictures = pictures.reshape(count, height, width, -1)
        if pictures.shape[3] != self.frame_shape[2]:
            tall = Image.fromarray(pictures.reshape(count * height, width, -1).squeeze())
            pictures = np.array(tall.convert("L" if self.settings.grey else "RGB")).reshape(count, height, width, -1)
        size = self.settings.frame_size
        if (height, width) == (size, size):
            return pictures
        blur = max(height, width) > 2 * size  # or else some pixels, perhaps a ball, would be skipped
        resized = interpolate(torch.from_numpy(pictures).movedim(-1, 1), size, mode="bilinear", antialias=blur)
        return resized.movedim(1, -1).numpy()
