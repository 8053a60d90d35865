"""Either tower as a Gymnasium environment, single or vector."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from otc_agents.envs.games import BRANCHES, RETRO_SIZE, STEPS_A_SECOND
from otc_agents.envs.towers import ACTIONS, Towers, retro
from otc_agents.errors import InputError
from otc_agents.settings.schema import PLAYER_KEYS, EnvSettings
from otc_agents.settings.section import short_errors

_METADATA = {"render_modes": ["rgb_array"], "render_fps": STEPS_A_SECOND}
_PLAYER_OPTIONS = [key.removeprefix("env.") for key in PLAYER_KEYS]


class _Tower:
    """What the single and the vector environment share: their arguments, spaces and observations."""

    def _open(
        self,
        tower: str,
        count: int,
        config: dict[str, Any] | None = None,
        retro: bool = True,
        greyscale: bool = False,
        realtime_mode: bool = False,
        **player: Any,
    ) -> tuple[spaces.Space, spaces.Space]:
        """Returns the spaces of one environment's observations and actions."""
        if unknown := player.keys() - set(_PLAYER_OPTIONS):
            known = ", ".join(("config", "retro", "greyscale", "realtime_mode", "render_mode", *_PLAYER_OPTIONS))
            raise InputError(f"{tower} has no argument {min(unknown)}. It takes {known}.")
        with short_errors(EnvSettings):
            settings = EnvSettings(id=tower, **player)
        parameters = settings.tower.changed({"train_mode": not realtime_mode}).changed(config)
        self.towers = Towers(settings.model_copy(update={"count": count, "tower": parameters}))
        self._retro, self._greyscale, self._lanes = retro, greyscale, np.arange(count)
        channels = 1 if greyscale else 3
        if retro:
            return spaces.Box(0, 255, (RETRO_SIZE, RETRO_SIZE, channels), np.uint8), spaces.Discrete(len(ACTIONS))
        self.towers.reset(self._lanes[:1], [np.random.default_rng()], [{}])  # only the build knows its picture's size
        picture = spaces.Box(0, 1, (*self.towers.games.look(self._lanes[:1]).pixels.shape[1:3], channels), np.float32)
        time = spaces.Box(0, np.finfo(np.float32).max, (), np.float32)
        keys, floor = spaces.Discrete(6), spaces.Discrete(101)
        return spaces.Tuple((picture, keys, time, floor)), spaces.MultiDiscrete([*BRANCHES])

    def configure(self, config: dict[str, Any]) -> None:
        """Changes reset parameters for every later episode."""
        parameters = self.towers.parameters.changed(config)
        parameters.check_for(self.towers.tower)
        self.towers.parameters = parameters

    def _look(self) -> tuple[Any, dict[str, np.ndarray]]:
        view = self.towers.games.look(self._lanes)
        info = {"total_keys": view.keys, "time_remaining": view.time, "current_floor": view.floor}
        pictures = retro(view) if self._retro else view.pixels.astype(np.float32) / 255
        if self._greyscale:  # the plain mean, as Unity's wrapper has it
            pictures = pictures.mean(axis=3, keepdims=True).astype(pictures.dtype)
        if self._retro:
            return pictures, info
        time = view.time.clip(0).astype(np.float32)
        return (pictures, view.keys.astype(np.int64), time, view.floor.astype(np.int64)), info

    def _branches(self, actions: Any) -> np.ndarray:
        actions, count = np.asarray(actions), len(self._lanes)
        shape, limits = ((count,), len(ACTIONS)) if self._retro else ((count, len(BRANCHES)), BRANCHES)
        if actions.shape != shape or actions.dtype.kind not in "iu" or ((actions < 0) | (actions >= limits)).any():
            kind = "one whole number from 0 to 53" if self._retro else f"four whole numbers, each below {BRANCHES},"
            raise InputError(f"Each environment takes {kind} as its action, not {actions}.")
        return ACTIONS[actions] if self._retro else actions.astype(int)


class TowerEnv(_Tower, gymnasium.Env):
    """`config` holds the reset parameters. `reset(options=...)` changes them for one episode."""

    metadata = _METADATA

    def __init__(self, tower: str, render_mode: str | None = None, **options: Any) -> None:
        self.observation_space, self.action_space = self._open(tower, 1, **options)
        self.render_mode = render_mode
        self._over = True

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._over = True
        self.towers.reset(self._lanes, [self.np_random], [options or {}])
        self._over = False
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self._over:
            raise gymnasium.error.ResetNeeded("The episode is over, or was interrupted. Call reset() before step().")
        branches, self._over = self._branches([action]), True  # after an interrupt, answers would come a step late
        rewards, over = self.towers.games.step(self._lanes, branches)
        observation, info = self._observe()
        self._over = bool(over[0])
        return observation, float(rewards[0]), self._over, False, info  # running out of time is a true end

    def render(self) -> Any:
        return self.towers.portrait(0) if self.render_mode else None

    def close(self) -> None:
        self._over = True
        self.towers.games.close()

    def _observe(self) -> tuple[Any, dict]:
        seen, info = self._look()
        observation = seen[0] if self._retro else (seen[0][0], seen[1][0], seen[2].reshape(()), seen[3][0])
        return observation, {name: int(values[0]) for name, values in info.items()}


class TowerVectorEnv(_Tower, VectorEnv):
    """An ended episode restarts on the next step, whose action is ignored, as is Gymnasium's default."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, tower: str, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        self.single_observation_space, self.single_action_space = self._open(tower, num_envs, **options)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rngs = [seeding.np_random()[0] for _ in self._lanes]
        self._over: np.ndarray | None = None

    def reset(self, *, seed: int | list[int] | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            seeds = seed if isinstance(seed, list) else range(seed, seed + self.num_envs)
            self._rngs = [seeding.np_random(each)[0] for each in seeds]
        self._over = None
        self.towers.reset(self._lanes, self._rngs, [options or {}] * self.num_envs)
        self._over = np.zeros(self.num_envs, bool)
        return self._observe()

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self._over is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        ended, playing = self._lanes[self._over], self._lanes[~self._over]
        branches, self._over = self._branches(actions), None
        rewards, over = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        rewards[playing], over[playing] = self.towers.games.step(playing, branches[playing])
        self.towers.reset(ended, [self._rngs[lane] for lane in ended], [{}] * len(ended))
        observations, info = self._observe()
        self._over = over
        return observations, rewards, over.copy(), np.zeros_like(over), info

    def render(self) -> Any:
        return tuple(map(self.towers.portrait, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._over = None
        self.towers.games.close()

    def _observe(self) -> tuple[Any, dict]:
        observations, info = self._look()
        return observations, info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}
