"""A pool of towers that step on the caller's thread."""

import math
from collections.abc import Sequence

import numpy as np

from otc_agents.envs.games import RETRO_SIZE, STEPS_A_SECOND
from otc_agents.envs.pool import Outcome, Pool
from otc_agents.envs.towers import ACTION_SETS, BAR_ROWS, Towers, mirror_images, retro
from otc_agents.settings.schema import EnvSettings


class TowerPool(Pool):
    frames_per_second = 2 * STEPS_A_SECOND

    def __init__(self, settings: EnvSettings, rng: np.random.Generator, filmed: bool) -> None:
        super().__init__(settings, rng, filmed)
        self.towers = Towers(settings)
        self.actions = ACTION_SETS[settings.actions]
        self.action_count, self.mirrored_actions = len(self.actions), mirror_images(self.actions)
        self.bar_rows = math.ceil(BAR_ROWS * settings.frame_size / RETRO_SIZE)
        self.starting_floors = np.full(settings.count, settings.tower.starting_floor)  # by lane

    def reset(self, lanes: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        usual = self.settings.tower.starting_floor
        changes = [
            {} if floor == usual else {"starting_floor": floor} for floor in self.starting_floors[lanes].tolist()
        ]
        if seeds is not None:
            changes = [change | {"tower_seed": seed} for change, seed in zip(changes, seeds, strict=True)]
        self.towers.reset(lanes, [self.rng] * len(lanes), changes)
        return self._shrink(retro(self.towers.games.look(lanes)))

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> Outcome:
        rewards, over = self.towers.step(lanes, self.actions[actions], self.settings.frame_skip, self._watch)
        view = self.towers.games.look(lanes)
        frames, truncated = self._shrink(retro(view)), np.zeros(len(over), bool)
        return Outcome(lanes, frames, rewards, over, truncated, view.floor, view.time, view.keys)

    def close(self) -> None:
        self.towers.games.close()

    def _watch(self) -> None:
        if self.filmed:
            self.film.append(self.towers.portrait(0))
