"""Help that a tower's agent gets in training alone. It uses only what the real game reports too."""

import numpy as np

from otc_agents.envs.games import ORB_TIME
from otc_agents.envs.pool import Outcome
from otc_agents.envs.tower_pool import TowerPool
from otc_agents.settings import Settings
from otc_agents.training.episodes import Playing


class Shaping:
    """Rewards for keys and orbs, and a price for dying."""

    def __init__(self, settings: Settings, playing: Playing) -> None:
        self.settings, self.playing = settings.shaping, playing
        self._keys, self._clocks, self._floors = np.zeros((3, len(playing.idle)))  # after each lane's last step

    def rewards(self, step: Outcome) -> np.ndarray:
        lanes, settings = step.lanes, self.settings
        # Nothing is gained on an episode's first step, and a new floor's time is paid for by the game.
        comparable = (self.playing.lengths[lanes] > 1) & (step.floors == self._floors[lanes])
        keys = (step.keys - self._keys[lanes]).clip(min=0)
        orbs = (step.clocks - self._clocks[lanes]).clip(min=0) / ORB_TIME
        died = step.terminated.copy()
        died[died] = [self.playing.ending(lane) == "died" for lane in lanes[died]]
        self._keys[lanes], self._clocks[lanes], self._floors[lanes] = step.keys, step.clocks, step.floors
        return comparable * (settings.key * keys + settings.time * orbs) - settings.death * died


class Curriculum:
    """Starts some episodes on the floor where their lane's last one ended, so that practice goes where it fails."""

    def __init__(self, settings: Settings, pool: TowerPool) -> None:
        self.pool, self.share, tower = pool, settings.curriculum.share, settings.env.tower
        self.lowest = tower.starting_floor
        self.highest = max(self.lowest, min(settings.curriculum.highest_floor, tower.total_floors - 1))

    def place(self, lanes: np.ndarray, reached: np.ndarray) -> None:
        again = self.pool.rng.random(len(lanes)) < self.share
        self.pool.starting_floors[lanes] = np.where(again, reached.clip(self.lowest, self.highest), self.lowest)

    def from_the_bottom(self, lanes: np.ndarray) -> np.ndarray:
        return lanes[self.pool.starting_floors[lanes] == self.lowest]
