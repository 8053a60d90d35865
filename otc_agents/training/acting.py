"""The agent's play, into its replay."""

from collections.abc import Callable

import numpy as np

from otc_agents.agent.curiosity import Curiosity
from otc_agents.agent.links import NONE
from otc_agents.agent.rainbow import Rainbow
from otc_agents.agent.replay import Replay
from otc_agents.envs.pool import Outcome
from otc_agents.envs.tower_pool import TowerPool
from otc_agents.training.coaching import Curriculum, Shaping
from otc_agents.training.episodes import Episode, Playing


class Actor:
    def __init__(self, playing: Playing, agent: Rainbow, replay: Replay, log: Callable[[dict], None]) -> None:
        self.playing, self.agent, self.replay, self._log = playing, agent, replay, log
        self.latest = np.full(len(playing.idle), NONE)  # the newest record of each lane's episode
        settings, pool = agent.settings, playing.pool
        self.curiosity = Curiosity(settings, pool.frame_shape) if settings.curiosity.weight else None
        self._shaping = self._curriculum = None
        if isinstance(pool, TowerPool):
            self._shaping = Shaping(settings, playing) if any(settings.shaping.model_dump().values()) else None
            self._curriculum = Curriculum(settings, pool) if settings.curriculum.share else None

    def play(self, steps: int, most: int, lap: Callable[[str], None]) -> tuple[np.ndarray, np.ndarray, list[Episode]]:
        """Takes up to `most` steps, one to a lane. Returns their actions and rewards, and the episodes that ended."""
        self._begin_episodes()
        self._act(steps, lap)
        lanes, frames, rewards, terminated, truncated, *_ = step = self.playing.collect(most)
        actions, learnt = self.playing.actions[lanes], self._rewards_to_learn(step)
        self.latest[lanes] = self.replay.add(self.latest[lanes], actions, learnt, frames, terminated)
        over = lanes[terminated | truncated]
        scored = self._curriculum.from_the_bottom(over) if self._curriculum else over  # a head start is no climb
        ended = [self.playing.episode(lane) for lane in scored]
        self._begin_episodes()
        if self.playing.pool.plays_meanwhile:
            self._act(steps + len(lanes), lap)
        lap("environments")
        return actions, rewards, ended

    def abandon_episodes(self) -> None:
        """Those in progress count as cut short, and new ones begin with the next step."""
        self.replay.end(self.latest)
        self.latest = np.full(len(self.playing.idle), NONE)
        self.playing.abandon()

    def _rewards_to_learn(self, step: Outcome) -> np.ndarray:
        extras = {}
        if self._shaping and len(step.lanes):
            extras["shaping_reward"] = self._shaping.rewards(step)
        if self.curiosity and len(step.lanes):
            extras["intrinsic_reward"] = self.curiosity.rewards(step.frames)
        self._log({name: rewards.mean() for name, rewards in extras.items()})
        return sum(extras.values(), self.agent.clipped(step.rewards))

    def _act(self, steps: int, lap: Callable[[str], None]) -> None:
        lap("environments")
        self.playing.act(lambda observations: self.agent.act(observations, steps))
        lap("acting")

    def _begin_episodes(self) -> None:
        if len(idle := self.playing.idle.nonzero()[0]):
            self.replay.end(self.latest[idle])
            self.latest[idle] = NONE
            if self._curriculum:
                self._curriculum.place(idle, self.playing.floors[idle])
        for lanes, frames in self.playing.begin(idle):
            self.latest[lanes] = self.replay.begin(frames)
