"""Gathers what happens in training, and logs it at intervals."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from otc_agents import console
from otc_agents.errors import InputError
from otc_agents.runs.metrics import ACTIVITIES, COLUMNS
from otc_agents.settings.tower import score_column
from otc_agents.training.callbacks import Callback, Every
from otc_agents.training.episodes import Episode, averages

if TYPE_CHECKING:
    from otc_agents.training.trainer import Trainer

_REWARD_BINS = 30


class Stopwatch:
    """Each lap is put down to one activity."""

    def __init__(self) -> None:
        self.seconds, self._last = dict.fromkeys(ACTIVITIES, 0.0), time.monotonic()

    def lap(self, activity: str) -> None:
        now = time.monotonic()
        self.seconds[activity] += now - self._last
        self._last = now


class Logging(Callback):
    """Episodes and updates each have an interval. People get a progress bar, and batch logs a line an interval."""

    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.updates: list[dict[str, float]] = []
        self.users: dict[str, list[float]] = defaultdict(list)
        self._row_before = 0  # the step of the row that these come after

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if name in COLUMNS["train"] or not re.fullmatch(r"[A-Za-z][\w./-]*", name):
                raise InputError(f"{name!r} cannot name a metric. Use a new name, of letters, digits and _./-")
            self.users[name].append(float(value))

    def on_start(self, trainer: Trainer) -> None:
        log = trainer.settings.log
        self.bar = console.steps_bar(trainer.steps, trainer.target)
        if self._row_before != trainer.metrics.last_step("train"):  # they were logged just after their checkpoint
            self.episodes, self.updates, self.users = [], [], defaultdict(list)
            self._row_before = trainer.metrics.last_step("train")
        self.clock = Every(log.every_seconds)
        self.updates_clock = Every(log.updates_every_seconds) if log.updates_every_seconds else self.clock
        self._begin_interval(trainer)

    def on_iteration(self, trainer: Trainer) -> None:
        self.episodes += trainer.ended
        self.updates += trainer.learned
        if len(trainer.actions):
            self.played.append((trainer.actions, trainer.rewards))
        self.bar.update(trainer.steps - self.bar.n)
        if trainer.steps > max(self.from_step, trainer.metrics.last_step("train")):
            due = self.clock.due()  # asked once: a shared clock could ring between two askings
            self._write_row(trainer, due, due if self.updates_clock is self.clock else self.updates_clock.due())

    def on_end(self, trainer: Trainer) -> None:
        with closing(self.bar):
            if trainer.steps:
                self._write_row(trainer, episodes_due=trainer.steps > self.from_step, updates_due=True, last=True)

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "updates": self.updates, "users": self.users, "after": self._row_before}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes, self.updates = [Episode(*each) for each in state["episodes"]], state["updates"]
        self.users, self._row_before = defaultdict(list, state["users"]), state["after"]

    def _begin_interval(self, trainer: Trainer) -> None:
        self.clock.restart()
        self.from_step, self.replaced_before = trainer.steps, trainer.pool.replaced
        self.seconds_before = dict(trainer.stopwatch.seconds)
        self.played: list[tuple[np.ndarray, np.ndarray]] = []

    def _write_row(self, trainer: Trainer, episodes_due: bool, updates_due: bool, last: bool = False) -> None:
        row = self._report_interval(trainer) if episodes_due else {}
        if episodes_due or last:
            row |= {name: float(np.mean(values)) for name, values in self.users.items()}
            self.users.clear()
        if updates_due:
            names = self.updates[0] if self.updates else ()
            row |= {name: float(np.mean([update[name] for update in self.updates])) for name in names}
            self.updates = []
            self.updates_clock.restart()
        if row:
            seconds = {} if trainer.steps == trainer.metrics.last_step("train") else {"seconds": trainer.seconds}
            trainer.metrics.write("train", trainer.steps, row | seconds)
            self._row_before = trainer.steps

    def _report_interval(self, trainer: Trainer) -> dict[str, float]:
        speed = (trainer.steps - self.from_step) / (time.monotonic() - self.clock.last)
        spent = {name: seconds - self.seconds_before[name] for name, seconds in trainer.stopwatch.seconds.items()}
        row = averages(self.episodes) | {
            "steps_per_second": speed,
            "epsilon": trainer.agent.epsilon(trainer.steps),
            "players_replaced": trainer.pool.replaced - self.replaced_before,
            **{f"time_{name}": seconds / sum(spent.values()) for name, seconds in spent.items()},
        }
        if self.played:
            actions, rewards = map(np.concatenate, zip(*self.played, strict=True))
            edges = np.arange(trainer.pool.action_count + 1) - 0.5
            trainer.metrics.histogram("train/actions", trainer.steps, *np.histogram(actions, edges))
            rewards = rewards[np.isfinite(rewards)].astype(np.float32).astype(float)  # so that the bins have a width
            trainer.metrics.histogram("train/rewards", trainer.steps, *np.histogram(rewards, _REWARD_BINS))
        score = score_column(trainer.settings.env.id)
        self._show(trainer, f"{score.replace('_', ' ')} {row[score]:.2f}" if self.episodes else "", speed)
        self.episodes = []
        self._begin_interval(trainer)
        return row

    def _show(self, trainer: Trainer, score: str, speed: float) -> None:
        if not self.bar.disable:
            self.bar.set_postfix_str(score or self.bar.postfix or "", refresh=False)
        elif trainer.target is None:
            console.say(f"Step {trainer.steps:,}: {speed:,.0f} steps/s")
        else:
            left = tqdm.format_interval((trainer.target - trainer.steps) / speed)
            score = score or "no episode ended"
            console.say(f"Step {trainer.steps:,} of {trainer.target:,}: {score}, {speed:,.0f} steps/s, {left} left")
