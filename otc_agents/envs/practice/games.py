"""Practice games, held in one array so that a single compiled call steps or draws them all."""

import numpy as np

from otc_agents.envs.games import BRANCHES, RETRO_SIZE, View
from otc_agents.envs.practice import camera, physics, textures, world
from otc_agents.envs.practice.floors import build_floor
from otc_agents.settings.tower import ResetParameters

PORTRAIT_SIZE = 4 * RETRO_SIZE


class PracticeGames:
    def __init__(self, count: int) -> None:
        self.games = np.zeros(count, world.GAME)
        self._parameters: dict[int, ResetParameters] = {}
        no_lanes = np.zeros(0, int)  # numba compiles now, and not in the first timed step
        self.step(no_lanes, np.zeros((0, len(BRANCHES)), int))
        self.look(no_lanes)

    def reset(self, lanes: np.ndarray, parameters: list[ResetParameters]) -> None:
        for lane, chosen in zip(lanes, parameters, strict=True):
            self._parameters[lane] = chosen
            game = self.games[lane]
            game["floor"] = chosen.starting_floor
            game["time"] = physics.START_TIME
            game["bonus"] = 0.1 * chosen.dense_reward
            game["state"] = world.PLAYING
            build_floor(game, chosen)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards = physics.advance(self.games, lanes, actions)
        states = self.games["state"]
        for lane in lanes[states[lanes] == world.CLIMBED]:
            game, parameters = self.games[lane], self._parameters[lane]
            game["floor"] += 1
            if game["floor"] < parameters.total_floors:
                game["state"] = world.PLAYING
                build_floor(game, parameters)
        return rewards, states[lanes] != world.PLAYING

    def look(self, lanes: np.ndarray, size: int = RETRO_SIZE) -> View:
        pixels = np.empty((len(lanes), size, size, 3), np.uint8)
        camera.draw(self.games, lanes, textures.atlas(), pixels)
        return View(pixels, self.games["keys"][lanes], self.games["time"][lanes], self.games["floor"][lanes])

    def portrait(self, lane: int) -> np.ndarray:
        return self.look(np.array([lane]), PORTRAIT_SIZE).pixels[0]

    def close(self) -> None:
        pass
