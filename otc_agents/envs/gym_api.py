"""Either tower as a Gymnasium environment, single or vector."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from otc_agents.envs.games import RETRO_SIZE, View
from otc_agents.envs.towers import ACTIONS, Towers, retro
from otc_agents.errors import InputError
from otc_agents.settings.tower import ResetParameters

_PICTURE = spaces.Box(0, 255, (RETRO_SIZE, RETRO_SIZE, 3), np.uint8)
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 10}


class TowerEnv(gymnasium.Env):
    """`config` holds the reset parameters. `reset(options=...)` changes them for one episode."""

    metadata = _METADATA

    def __init__(
        self,
        tower: str,
        config: dict[str, Any] | None = None,
        build: str | None = None,
        timeout_seconds: float = 60,
        render_mode: str | None = None,
    ) -> None:
        self.towers = Towers(tower, 1, ResetParameters().changed(config), build, timeout_seconds)
        self.observation_space = _PICTURE
        self.action_space = spaces.Discrete(len(ACTIONS))
        self.render_mode = render_mode
        self._lane = np.zeros(1, int)
        self._over = True

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.towers.reset(self._lane, [self.np_random], [options or {}])
        self._over = False
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self._over:
            raise gymnasium.error.ResetNeeded("The episode is over. Call reset() before step().")
        rewards, over = self.towers.step(self._lane, _branches([action], 1))
        self._over = bool(over[0])
        picture, info = self._observe()
        return picture, float(rewards[0]), self._over, False, info  # running out of time is a true end

    def render(self) -> Any:
        return self.towers.portrait(0) if self.render_mode else None

    def close(self) -> None:
        self.towers.games.close()

    def _observe(self) -> tuple[np.ndarray, dict]:
        view = self.towers.games.look(self._lane)
        return retro(view)[0], {name: int(values[0]) for name, values in _info(view).items()}


class TowerVectorEnv(VectorEnv):
    """An ended episode restarts on the next step, whose action is ignored, as is Gymnasium's default."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        tower: str,
        num_envs: int = 1,
        config: dict[str, Any] | None = None,
        build: str | None = None,
        timeout_seconds: float = 60,
        render_mode: str | None = None,
    ) -> None:
        self.towers = Towers(tower, num_envs, ResetParameters().changed(config), build, timeout_seconds)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.single_observation_space = _PICTURE
        self.single_action_space = spaces.Discrete(len(ACTIONS))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._lanes = np.arange(num_envs)
        self._rngs = [seeding.np_random()[0] for _ in self._lanes]
        self._over: np.ndarray | None = None

    def reset(self, *, seed: int | list[int] | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            seeds = seed if isinstance(seed, list) else range(seed, seed + self.num_envs)
            self._rngs = [seeding.np_random(each)[0] for each in seeds]
        self.towers.reset(self._lanes, self._rngs, [options or {}] * self.num_envs)
        self._over = np.zeros(self.num_envs, bool)
        return self._observe()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self._over is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        ended, playing = self._lanes[self._over], self._lanes[~self._over]
        rewards, over = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        rewards[playing], over[playing] = self.towers.step(playing, _branches(actions, self.num_envs)[playing])
        self.towers.reset(ended, [self._rngs[lane] for lane in ended], [{}] * len(ended))
        self._over = over
        pictures, info = self._observe()
        return pictures, rewards, over.copy(), np.zeros_like(over), info

    def render(self) -> Any:
        return tuple(map(self.towers.portrait, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self.towers.games.close()

    def _observe(self) -> tuple[np.ndarray, dict]:
        view = self.towers.games.look(self._lanes)
        info = _info(view)
        return retro(view), info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}


def _info(view: View) -> dict[str, np.ndarray]:
    return {"total_keys": view.keys, "time_remaining": view.time, "current_floor": view.floor}


def _branches(actions: Any, count: int) -> np.ndarray:
    actions = np.asarray(actions)
    whole = actions.shape == (count,) and actions.dtype.kind in "iu"
    if not whole or actions.min() < 0 or actions.max() >= len(ACTIONS):
        raise InputError(f"Each environment takes one whole number from 0 to 53 as its action, not {actions}.")
    return ACTIONS[actions]
