"""How much memory and disk a run takes, worked out before it starts."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from otc_agents.agent import memory
from otc_agents.agent.network import QNetwork
from otc_agents.agent.replay import bytes_per_frame
from otc_agents.envs.pools import make_pool
from otc_agents.envs.towers import ACTION_SETS
from otc_agents.settings import Settings
from otc_agents.settings.schema import AgentSettings, EnvSettings
from otc_agents.settings.tower import OBSTACLE_TOWER, TOWERS

TOWER_COMPRESSION = 2  # about; other games' frames can shrink to almost nothing
_HEADROOM_BYTES = 500_000_000  # batches, checkpoints and small environments
_PLAYER_BYTES = 300_000_000
_STORED_COPIES = 10  # of the weights: two models, and two checkpoints of two networks and Adam's two moments


class Game(NamedTuple):
    frame_shape: tuple[int, ...]
    frame_dtype: np.dtype
    action_count: int

    @property
    def frame_bytes(self) -> int:
        """In the replay."""
        return bytes_per_frame(self.frame_shape, self.frame_dtype)


def game_of(env: EnvSettings, memory_steps: int) -> Game:
    if env.id in TOWERS:
        game = Game(env.picture_shape, np.dtype(np.uint8), len(ACTION_SETS[env.actions]))
    else:
        with closing(make_pool(env.model_copy(update={"count": 1}), np.random.default_rng(0))) as pool:
            game = Game(pool.frame_shape, pool.frame_dtype, pool.action_count)
    return game._replace(frame_shape=memory.frame_shape(game.frame_shape, game.action_count, memory_steps))


def memory_beside_replay(settings: Settings) -> int:
    env = settings.env
    validating = min(env.count, settings.evaluation.validation_episodes)  # it starts players of its own
    return _HEADROOM_BYTES + (env.id == OBSTACLE_TOWER) * (env.count + validating) * _PLAYER_BYTES


def memory_bytes(settings: Settings, game: Game) -> int:
    return settings.replay.capacity * game.frame_bytes + memory_beside_replay(settings)


def stored_replay_bytes(settings: Settings, game: Game) -> int:
    """In the end, and before compression."""
    return min(settings.replay.capacity, settings.steps) * game.frame_bytes


def stored_weight_bytes(agent: AgentSettings, stack: int, game: Game) -> int:
    with torch.device("meta"):
        network = QNetwork(agent, (stack, *game.frame_shape), game.action_count)
    return _STORED_COPIES * sum(weights.nbytes for weights in network.parameters())
