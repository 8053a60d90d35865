"""Plays episodes side by side, and keeps their observations and scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from otc_agents.agent.policy import FrameStacks
from otc_agents.envs.pool import Outcome, Pool


class Episode(NamedTuple):
    reward: float
    length: int
    floor: float  # the one on which it ended; NaN outside a tower


def averages(episodes: Sequence[Episode]) -> dict[str, float]:
    means = np.mean(episodes, axis=0).tolist() if episodes else [np.nan] * 3
    return {
        "episodes": len(episodes),
        **dict(zip(("mean_return", "mean_length", "mean_floor"), means, strict=True)),
    }


class Playing:
    def __init__(self, pool: Pool) -> None:
        count = pool.settings.count
        self.pool = pool
        self.stacks = FrameStacks(count, pool.settings.frame_stack, pool.frame_shape, pool.frame_dtype)
        self.rewards, self.lengths, self.floors = np.zeros(count), np.zeros(count, int), np.zeros(count)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation."""
        return self.stacks.observations.shape[1:]

    def begin(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        frames = self.pool.reset(lanes, seeds)
        self.stacks.begin(lanes, frames)
        self.rewards[lanes] = self.lengths[lanes] = 0
        return frames

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Outcome:
        outcome = self.pool.step(lanes, actions)
        self.stacks.push(lanes, outcome.frames)
        self.rewards[lanes] += outcome.rewards
        self.lengths[lanes] += 1
        self.floors[lanes] = outcome.floors
        return outcome

    def episode(self, lane: int) -> Episode:
        return Episode(float(self.rewards[lane]), int(self.lengths[lane]), float(self.floors[lane]))
