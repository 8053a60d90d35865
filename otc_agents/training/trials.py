"""Plays given seeds with a network, each to its end."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from otc_agents.agent.network import QNetwork
from otc_agents.agent.policy import choose_actions
from otc_agents.console import say
from otc_agents.envs.pool import Pool
from otc_agents.envs.pools import make_pool
from otc_agents.settings import Settings
from otc_agents.training.episodes import Episode, Playing

# Every episode starts at the bottom of the tower that its seed names, with the game's own reward.
FIXED = {"env.tower.tower_seed": -1, "env.tower.starting_floor": 0, "env.tower.dense_reward": True}
_MOST_TRIES = 3

Watcher = Callable[[Playing, np.ndarray], bool]  # gets the lanes that have just stepped, and says whether to give up


class Trial(NamedTuple):
    seed: int
    episode: Episode
    ending: str  # on a tower, one of episodes.ENDINGS


def evaluation_pool(settings: Settings, episodes: int, filmed: bool = False) -> Pool:
    env = settings.changed(FIXED).env.model_copy(update={"count": min(settings.env.count, episodes)})
    return make_pool(env, np.random.default_rng(settings.seed), filmed)


def play(
    network: QNetwork, settings: Settings, pool: Pool, seeds: Sequence[int], watch: Watcher | None = None
) -> list[Trial]:
    """Plays one episode for each entry of `seeds`, so that short episodes count no more than long ones."""
    rng, epsilon = np.random.default_rng(settings.seed), settings.evaluation.epsilon
    playing = Playing(pool, settings)
    unplayed, trials, failures = list(range(len(seeds))), {}, Counter[int]()
    entry_in: dict[int, int] = {}  # by lane
    while unplayed or entry_in:
        free = np.flatnonzero(playing.idle)[: len(unplayed)]
        starting, unplayed = unplayed[: len(free)], unplayed[len(free) :]
        entry_in.update(zip(free, starting, strict=True))
        playing.begin(free, [seeds[entry] for entry in starting])
        playing.act(lambda observations: choose_actions(network.play, observations, pool.action_count, epsilon, rng))
        lanes = playing.collect().lanes
        playing.end(lanes[playing.lengths[lanes] >= settings.evaluation.max_episode_steps])
        for lane in [lane for lane in entry_in if playing.idle[lane]]:
            entry = entry_in.pop(lane)
            failures[entry] += lane not in lanes  # of its player, which says nothing of the agent
            if lane not in lanes and failures[entry] < _MOST_TRIES:
                unplayed.append(entry)
                continue
            if lane not in lanes:
                say(f"Seed {seeds[entry]} has lost {_MOST_TRIES} players. It is scored as far as it got.")
            trials[entry] = Trial(seeds[entry], playing.episode(lane), playing.ending(lane))
        if watch and watch(playing, lanes):
            break
    return [trials[entry] for entry in sorted(trials)]
