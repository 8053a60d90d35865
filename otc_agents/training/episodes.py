"""Plays episodes side by side, and keeps their observations and scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from otc_agents.agent import memory
from otc_agents.agent.policy import FrameStacks
from otc_agents.envs.games import TICKS_PER_STEP
from otc_agents.envs.pool import Outcome, Pool, Starts
from otc_agents.settings import Settings

ENDINGS = ("died", "out_of_time", "reached_top", "cut_off")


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
    """Each lane goes from idle through a reset to waiting, and then between stepping and waiting."""

    def __init__(self, pool: Pool, settings: Settings | None = None) -> None:
        """`settings` are the agent's, if its frames may carry a memory."""
        count = pool.settings.count
        self.pool = pool
        steps = settings.agent.memory_steps if settings else 0
        frame_shape = memory.frame_shape(pool.frame_shape, pool.action_count, steps)
        self._knows_small_rewards = not settings or settings.env.tower.dense_reward  # an evaluation always pays them
        self._remembers = frame_shape != pool.frame_shape
        self.stacks = FrameStacks(count, pool.settings.frame_stack, frame_shape, pool.frame_dtype)
        self.rewards, self.lengths, self.floors = np.zeros(count), np.zeros(count, int), np.zeros(count)
        self.clocks, self.over = np.zeros(count), np.zeros(count, bool)
        self.actions = np.zeros(count, int)  # the latest
        self.idle = np.ones(count, bool)  # it has no episode
        self.waiting = np.zeros(count, bool)  # for an action

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation."""
        return self.stacks.observations.shape[1:]

    def begin(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> list[Starts]:
        """Orders episodes in these lanes. Returns those that have begun, which may have been ordered earlier."""
        if len(lanes):
            self.idle[lanes] = False
            self.pool.order_resets(lanes, seeds)
        started = self.pool.started()
        if self._remembers:
            started = [Starts(lanes, memory.first_frames(pictures)) for lanes, pictures in started]
        for lanes, frames in started:
            self.stacks.begin(lanes, frames)
            self.rewards[lanes] = self.lengths[lanes] = self.floors[lanes] = self.over[lanes] = 0
            self.waiting[lanes] = True
        return started

    def act(self, policy: Callable[[np.ndarray], np.ndarray]) -> None:
        """Orders a step in every lane that waits for one."""
        if len(lanes := self.waiting.nonzero()[0]):
            self.actions[lanes] = policy(self.stacks.observations[lanes])
            self.waiting[lanes] = False
            self.pool.order_steps(lanes, self.actions[lanes])

    def collect(self, most: int | None = None) -> Outcome:
        """The steps that are done. A lane whose episode ended in one, or was lost, is idle afterwards."""
        outcome = self.pool.stepped(most)
        lanes = outcome.lanes
        if self._remembers:
            before = self.stacks.observations[lanes, -1]
            rewards = outcome.rewards if self._knows_small_rewards else outcome.rewards.round()
            frames = memory.next_frames(outcome.frames, before, self.actions[lanes], rewards)
            outcome = outcome._replace(frames=frames)
        self.stacks.push(lanes, outcome.frames)
        self.rewards[lanes] += outcome.rewards
        self.lengths[lanes] += 1
        self.floors[lanes], self.clocks[lanes], self.over[lanes] = outcome.floors, outcome.clocks, outcome.terminated
        self.waiting[lanes] = True
        self.end(np.concatenate((lanes[outcome.terminated | outcome.truncated], self.pool.lost())))
        return outcome

    def end(self, lanes: np.ndarray) -> None:
        self.idle[lanes], self.waiting[lanes] = True, False

    def abandon(self) -> None:
        self.pool.cancel()
        self.end(np.arange(len(self.idle)))

    def episode(self, lane: int) -> Episode:
        return Episode(float(self.rewards[lane]), int(self.lengths[lane]), float(self.floors[lane]))

    def ending(self, lane: int) -> str:
        """The real game does not say why an episode ended, so both towers are judged by their floor and clock."""
        if not self.over[lane]:
            return "cut_off"
        if self.floors[lane] >= self.pool.settings.tower.total_floors:
            return "reached_top"
        return "out_of_time" if self.clocks[lane] <= TICKS_PER_STEP else "died"
