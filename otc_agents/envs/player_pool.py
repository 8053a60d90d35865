"""Real players, each at its own pace on a thread of its own, and replaced when they fail."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from otc_agents.console import say
from otc_agents.envs.pool import NO_LANES, Outcome, Starts
from otc_agents.envs.threads import Job, Threads
from otc_agents.envs.tower_pool import TowerPool
from otc_agents.envs.unity.games import UnityGames
from otc_agents.envs.unity.link import PlayerError, UnfitPlayerError
from otc_agents.settings.schema import EnvSettings

_WAIT_SECONDS = 0.1  # then the caller looks at its signals and clocks


class Health:
    """Decides when the players of one lane are not worth replacing."""

    SHORT_LIFE_STEPS = 10
    MOST_SHORT_LIVES = 5
    MOST_ARREARS_SECONDS = 600

    def __init__(self, timeout_seconds: float) -> None:
        self.limit_seconds = max(self.MOST_ARREARS_SECONDS, 3 * timeout_seconds)
        self.failures = self.short_lives = self.unfit_in_a_row = self.steps = 0
        self.arrears = self._reckoned_at = 0.0  # time lost to failures and restarts, less half the time between them

    def lose_time(self, start: float, stop: float) -> None:
        self.arrears = max(0, self.arrears - (start - self._reckoned_at) / 2) + stop - start
        self._reckoned_at = stop

    def fail(self, unfit: bool = False) -> None:
        self.short_lives = self.short_lives + 1 if self.steps < self.SHORT_LIFE_STEPS else 0
        self.unfit_in_a_row = self.unfit_in_a_row + 1 if unfit else 0
        self.failures, self.steps = self.failures + 1, 0

    @property
    def hopeless(self) -> bool:
        return self.unfit_in_a_row > 1 or self.short_lives >= self.MOST_SHORT_LIVES or self.arrears > self.limit_seconds


class PlayerPool(TowerPool):
    plays_meanwhile = True

    def __init__(self, settings: EnvSettings, rng: np.random.Generator, filmed: bool) -> None:
        super().__init__(settings, rng, filmed)
        self.games = cast(UnityGames, self.towers.games)
        self._failures = 0
        self._proven = False  # whether any player has ever begun an episode
        self._outcomes: list[Outcome]
        self._lost: list[int]
        self._threads = Threads(settings.count)
        self._forget()

    @property
    def replaced(self) -> int:
        return self._failures + int(self.games.recycled.sum())

    @property
    def same_build(self) -> dict[str, str | None]:
        return {"env.build": str(self.games.executable), "env.build_sha256": None}

    def order_resets(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> None:
        for index, lane in enumerate(lanes.tolist()):
            self._threads.start(Job(lane, self.reset, (np.array([lane]), seeds and [seeds[index]])))

    def order_steps(self, lanes: np.ndarray, actions: np.ndarray) -> None:
        for index, lane in enumerate(lanes.tolist()):
            self._threads.start(Job(lane, self.step, (lanes[index : index + 1], actions[index : index + 1])))

    def stepped(self, most: int | None = None) -> Outcome:
        for job in self._threads.finished(0 if self._outcomes or self._starts else _WAIT_SECONDS):
            self._take(job)
        outcomes = self._outcomes[:most]
        del self._outcomes[:most]
        if len(outcomes) == 1:
            return outcomes[0]
        return Outcome(*map(np.concatenate, zip(*outcomes, strict=True))) if outcomes else self._no_outcome()

    def lost(self) -> np.ndarray:
        lanes, self._lost = self._lost, []
        return np.array(lanes) if lanes else NO_LANES

    def cancel(self) -> None:
        """Ends the players, which is the only way to stop one in the middle of an order."""
        self._threads.drain(self.games.close)  # again and again: a thread may have been about to start a player
        self.games.close()
        self._forget()
        super().cancel()

    def close(self) -> None:
        self.cancel()
        self._threads.close()

    def _forget(self) -> None:
        self._health = [Health(self.settings.timeout_seconds) for _ in range(self.settings.count)]
        self._outcomes, self._lost = [], []

    def _take(self, job: Job) -> None:
        health, was_reset = self._health[job.lane], job.work == self.reset
        if job.error or (health.failures and not health.steps):
            health.lose_time(job.started, job.ended)
        if job.error:
            self._replace_or_raise(health, job.error)
            if was_reset:
                self._threads.start(Job(job.lane, job.work, job.arguments))
            else:
                self._lost.append(job.lane)
        elif was_reset:
            self._proven = True
            self._starts.append(Starts(np.array([job.lane]), job.result))
        else:
            health.steps += 1
            self._outcomes.append(job.result)

    def _replace_or_raise(self, health: Health, error: Exception) -> None:
        if not isinstance(error, PlayerError) or (health.failures and not self._proven):
            raise error
        health.fail(unfit=isinstance(error, UnfitPlayerError))
        if health.hopeless:
            raise PlayerError(f"Players keep failing, so going on would waste the machine. The last time:\n{error}")
        self._failures += 1
        say(f"{str(error).splitlines()[0].rstrip('.')}. Replacing it.")
