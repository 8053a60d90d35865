"""Picks the kind of pool that an environment needs. The rarer kinds are slow to import."""

import numpy as np

from otc_agents.envs.pool import Pool
from otc_agents.envs.tower_pool import TowerPool
from otc_agents.settings.schema import EnvSettings
from otc_agents.settings.tower import OBSTACLE_TOWER, PRACTICE_TOWER


def make_pool(settings: EnvSettings, rng: np.random.Generator, filmed: bool = False) -> Pool:
    if settings.id == PRACTICE_TOWER:
        return TowerPool(settings, rng, filmed)
    if settings.id == OBSTACLE_TOWER:
        from otc_agents.envs.player_pool import PlayerPool

        return PlayerPool(settings, rng, filmed)
    from otc_agents.envs.gymnasium_pool import GymnasiumPool

    return GymnasiumPool(settings, rng, filmed)
