"""Real games, one player to a lane. Players start with their first reset, and step at the same time."""

import numpy as np

from otc_agents.envs.games import View
from otc_agents.envs.unity.build import find_player
from otc_agents.envs.unity.player import Player
from otc_agents.settings.tower import ResetParameters


class UnityGames:
    def __init__(self, build: str | None, timeout_seconds: float) -> None:
        self.executable, self.timeout_seconds = find_player(build), timeout_seconds
        self.players: dict[int, Player] = {}

    def reset(self, lanes: np.ndarray, parameters: list[ResetParameters]) -> None:
        chosen = dict(zip(lanes.tolist(), parameters, strict=True))
        for lane, wanted in chosen.items():
            player = self.players.get(lane)
            # A running player cannot always change its height, and an interrupted one would answer a step late.
            if player and (player.total_floors != wanted.total_floors or player.link.awaits_answer):
                player.link.close()
            if not player or not player.link.close.alive:
                self.players[lane] = Player(self.executable, self.timeout_seconds, wanted.total_floors)
        for lane, wanted in chosen.items():
            self.players[lane].order_reset(wanted)
        for lane, wanted in chosen.items():
            self.players[lane].await_reset(wanted.starting_floor)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for lane, branches in zip(lanes, actions.tolist(), strict=True):
            self.players[lane].order_step(branches)
        rewards, over = np.reshape([self.players[lane].await_step() for lane in lanes], (-1, 2)).T
        return rewards, over.astype(bool)

    def look(self, lanes: np.ndarray) -> View:
        players = [self.players[lane] for lane in lanes]
        pixels = np.stack([player.picture() for player in players])
        return View(pixels, *np.transpose([player.status() for player in players]))

    def portrait(self, lane: int) -> np.ndarray:
        return self.players[lane].picture()

    def close(self) -> None:
        while self.players:
            self.players.popitem()[1].link.close()
