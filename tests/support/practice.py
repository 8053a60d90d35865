"""Plays practice games without drawing them."""

import numpy as np

from otc_agents.envs.practice.games import PracticeGames
from otc_agents.envs.towers import ACTIONS
from otc_agents.settings.tower import ResetParameters

LANE = np.zeros(1, int)


class Game:
    def __init__(self, seed, floor=0, **parameters):
        self.games = PracticeGames(1)
        self.games.reset(LANE, [ResetParameters(tower_seed=seed, starting_floor=floor, **parameters)])
        self.state = self.games.games[0]
        self.rewards = []
        self.over = False

    def step(self, action):
        rewards, over = self.games.step(LANE, ACTIONS[[action]])
        self.rewards.append(float(rewards[0]))
        self.over = bool(over[0])

    def play(self, act, until_floor=100):
        """Returns the floor reached."""
        while not self.over and self.state["floor"] < until_floor:
            self.step(act())
        return int(self.state["floor"])

    def count(self, kind):
        return int((self.state["tiles"] == kind).sum())

    def find(self, kind):
        return tuple(np.argwhere(self.state["tiles"] == kind)[0])

    def picture(self):
        return self.games.look(LANE).pixels[0]
