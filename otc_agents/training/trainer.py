"""The loop: play a step, learn what is due, tell the callbacks."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from otc_agents import machine
from otc_agents.agent import hardware
from otc_agents.agent.augment import augment
from otc_agents.agent.engines import Plain
from otc_agents.agent.rainbow import Lesson, Rainbow
from otc_agents.agent.replay import Batch, Replay
from otc_agents.console import say
from otc_agents.envs.pools import make_pool
from otc_agents.errors import InputError, OtcError
from otc_agents.runs.metrics import Metrics
from otc_agents.runs.run import Model, Run
from otc_agents.runs.writer import RunWriter
from otc_agents.settings import Overrides, Settings
from otc_agents.settings.schema import PLAYER_KEYS
from otc_agents.training.acting import Actor
from otc_agents.training.callbacks import Callback, as_callbacks, by_name, states
from otc_agents.training.checks import preflight
from otc_agents.training.episodes import Episode, Playing
from otc_agents.training.evaluation import evaluate
from otc_agents.training.imports import as_batch, warm_start
from otc_agents.training.logbook import Logging, Stopwatch
from otc_agents.training.saving import Saving
from otc_agents.training.scores import Evaluation
from otc_agents.training.sharing import SharingCores
from otc_agents.training.signals import StopSignals
from otc_agents.training.validation import KeepModels, StopAtScore, Validation

_NOTHING = np.zeros(0)


def train(
    preset: str | None = None,
    *,
    config: str | Path | None = None,
    run: str | Path | None = None,
    overrides: Overrides = None,
    callbacks: Iterable[Callback] | str = (),
    **keys: Any,
) -> Run:
    """Trains a run to its end, resuming it if it exists. Keywords are settings, such as `steps=1e5`."""
    with Trainer(Settings.load(preset, config, overrides, **keys), run, callbacks) as trainer:
        return trainer.train()


class Trainer:
    """Opens a run, or resumes it. Without `run`, the folder is under runs/ and named after the settings."""

    def __init__(
        self, settings: Settings | None = None, run: str | Path | None = None, callbacks: Iterable[Callback] | str = ()
    ) -> None:
        self.settings = settings = settings or Settings.load()
        self.target: int | None = 0  # the step at which this call ends; None while it learns from batches
        self.failure: Exception | None = None
        self.signals = StopSignals()
        self.stopping = self._loaded = self._closed = self._ran_out = False
        self.actions = self.rewards = _NOTHING  # of the latest iteration's steps
        self.ended: list[Episode] = []  # in it
        self.learned: list[dict[str, float]] = []  # its updates
        self._lessons: deque[tuple[np.ndarray, Callable[[], Lesson]]] = deque()  # updates under way, with their ids
        self._clock = 0.0
        self._logging = Logging()
        ours = [SharingCores(), Validation(), StopAtScore(), KeepModels(), self._logging, Saving()]
        self.callbacks = [*as_callbacks(callbacks), *as_callbacks(settings.callbacks or ()), *ours]

        self.writer = RunWriter(run, settings)
        self.run = Run(self.writer.store)
        stored = self.writer.stored or {}
        self.steps: int = stored.get("steps", 0)
        self.seconds: float = stored.get("seconds", 0.0)
        self.best_score: float | None = stored.get("best_score")
        if not (stored.get("status") == "finished" and self.limit_reached):  # which needs no player and no replay
            self._load()

    def train(self, steps: float | str | None = None) -> Run:
        """Trains for `steps` more steps, or else until `settings.steps`. Call it again to carry on."""
        more = None if steps is None else self.settings.changed({"steps": steps}).steps
        self.target, self._ran_out = self.settings.steps if more is None else self.steps + more, False
        return self._iterate(self._play_and_learn)

    def learn(self, batches: Iterable[Any]) -> Run:
        """Makes one update from each batch of your own, until they run out. Each transition counts as a step."""
        if (first := next(rest := iter(batches), _NOTHING)) is _NOTHING:
            say("There are no batches to learn from.")
            return self.run
        self.target, self._ran_out, stream = None, False, chain([first], rest)
        return self._iterate(lambda: self._learn_from(stream))

    def evaluate(self, video: bool = False, protocol: str | None = None) -> Evaluation:
        """Scores the run's best model, with this trainer's device and build. The summary keeps the test score."""
        here = ("device", "env.count", *PLAYER_KEYS, *(() if protocol else ["evaluation.episodes"]))
        overrides = self.settings.chosen(here)
        overrides |= self.pool.same_build if self._loaded else {}
        result = evaluate(self.run, overrides, protocol=protocol, video=video)
        if not protocol:
            try:
                self.writer.amend(test_score=result.score)
            except (OtcError, OSError) as error:
                say(f"The run's summary goes without this score. {error}")
        return result

    def log(self, **values: float) -> None:
        """From a callback: metrics of your own. Every sink gets the mean of each for the interval."""
        self._logging.add(values)

    def stop(self) -> None:
        """From a callback: ends this call of `train` or `learn` after the present iteration."""
        self.stopping = True
        self._take_lessons(leave=0)

    def close(self) -> None:
        """Ends the players, and frees the replay: a notebook keeps the old trainer while it makes the next."""
        self._closed = True
        if self._loaded:
            self.pool.close()
            self.replay.columns.clear()
            self.agent.engine = Plain(self.agent.update)  # frees any graphs, whose streams a later trainer may get

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def limit_reached(self) -> str | None:
        """The setting that ends the run, if one does."""
        return self.settings.limit_reached(self.steps, self.seconds, self.best_score)

    @property
    def finished(self) -> bool:
        return self._ran_out or bool(self.limit_reached)

    def model(self, score: float | None = None) -> Model:
        return Model(self.agent.weights(), self.settings, self.playing.shape, self.pool.action_count, self.steps, score)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "agent": self.agent.state_dict(),
            "curiosity": self._actor.curiosity and self._actor.curiosity.state_dict(),
            "replay": self.replay.state_dict(),
            "latest": self._actor.latest.copy(),
            "pool_rng": self.pool.rng.bit_generator.state,
            "callbacks": states(self.callbacks),
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """A finished run is loaded only if somebody asks for a part of it."""
            if name in ("agent", "replay", "pool", "playing") and not self._loaded:
                self._load()
            return object.__getattribute__(self, name)

    def _iterate(self, advance: Callable[[], None]) -> Run:
        if self._closed:
            raise InputError("This Trainer is closed. Make a new one: it resumes the run.")
        if self._done and self.writer.stored_status == "finished":
            advice = f"Raise {self.limit_reached} to train it further."
            say(f"{self.writer.address} is finished, at step {self.steps:,}. {advice}")
            return self.run
        if not self._loaded:
            self._load()
        with self.writer.writing(), self.signals.deferred(), hardware.threads_for(self.agent.device), self._session():
            while not self.stopping:
                self.actions, self.rewards, self.ended, self.learned = _NOTHING, _NOTHING, [], []
                if not self._done:  # a run stopped at its last step has only its validation left
                    advance()
                self._keep_time()
                if self._done or self.signals.received:
                    self.stop()
                for callback in self.callbacks:
                    callback.on_iteration(self)
        return self.run

    def _play_and_learn(self) -> None:
        lap = self.stopwatch.lap
        self.actions, self.rewards, self.ended = self._actor.play(self.steps, (self.target or 0) - self.steps, lap)
        self.steps += len(self.actions)
        while self.agent.update_is_due(self.steps) and self.replay.ready and not self.signals.received:
            ids, batch = self.agent.sample(self.replay, self.steps)
            self._augment(batch)
            lap("sampling")
            self._lessons.append((ids, self.agent.learn(batch, self.steps)))
            self._take_lessons(leave=self.agent.engine.lag)
            lap("learning")

    def _take_lessons(self, leave: int) -> None:
        """A GPU is kept busy by asking only for the results of its older updates."""
        while len(self._lessons) > leave:
            ids, wait = self._lessons.popleft()
            errors, metrics = wait()
            self.replay.prioritize(ids, errors)
            self.learned.append(metrics)

    def _learn_from(self, stream: Iterator[Any]) -> None:
        experience = self.signals.unless_received(lambda: next(stream, _NOTHING))
        self._ran_out = experience is _NOTHING
        if self._ran_out or self.signals.received:
            return
        batch = as_batch(experience, self.agent, self.playing)
        self._augment(batch)
        self.stopwatch.lap("sampling")
        self.learned.append(self.agent.learn(batch, self.steps)().metrics)
        self.actions, self.rewards, self.steps = batch.actions, batch.returns, self.steps + len(batch.actions)
        self._await_replay(self.replay.added - self.replay.oldest)
        self.stopwatch.lap("learning")

    def _augment(self, batch: Batch) -> None:
        augment(batch, self.settings.augment, self.pool.bar_rows, self.pool.mirrored_actions, self.agent.rng)

    def _keep_time(self) -> None:
        now = time.monotonic()
        self.seconds, self._clock = self.seconds + now - self._clock, now

    @property
    def _done(self) -> bool:
        at_target = self._ran_out if self.target is None else self.steps >= self.target
        return at_target or self.limit_reached not in (None, "steps")

    @contextmanager
    def _session(self) -> Iterator[None]:
        """Starts the callbacks, and ends every one of them whatever happens."""
        verb = f"Resuming from step {self.steps:,}" if self.steps else "Training"
        say(f"{verb} on {self.settings.env.id} ({self.agent.device}), in {self.writer.address}")
        self.metrics = Metrics(self.writer, self.steps)
        self.stopping, self.failure = False, None
        self.agent.engine.refresh()  # `learn` leaves the acting weights behind
        self.stopwatch = Stopwatch()
        self._clock = time.monotonic()
        with ExitStack() as ending:
            try:
                for callback in reversed(self.callbacks):  # so saving is the first to start and the last to end
                    callback.on_start(self)
                    ending.callback(callback.on_end, self)
                yield
            except BaseException as error:
                self.failure = error if isinstance(error, Exception) else None
                self._actor.abandon_episodes()  # the environments may be in the middle of a step
                raise
            finally:
                self._keep_time()

    def _load(self) -> None:
        settings, writer = self.settings, self.writer
        sound = preflight(writer)
        self.pool = pool = make_pool(settings.env, np.random.default_rng([settings.seed, 1]))
        self.playing = Playing(pool, settings)
        self.agent = agent = Rainbow(sound, self.playing.shape, pool.frame_dtype, pool.action_count)
        self.replay = Replay(settings, self.playing.shape[1:], pool.frame_dtype)
        self._actor = Actor(self.playing, self.agent, self.replay, self._logging.add)
        self.steps, self.seconds = 0, 0.0
        if writer.warm_start:
            warm_start(self.agent, self.model(), writer.warm_start)
        with writer.opening():
            state = writer.checkpoints.restore(self.replay, lambda found: agent.load_state_dict(found.pop("agent")))
            if state:
                self._resume(state)
                if settings.warm_start:
                    say("The run has a checkpoint, so warm_start is not used.")
            self.best_score = writer.best_score()
        machine.reuse_freed_memory()  # only now, or the restore's buffers would add to its peak
        self._loaded = True

    def _resume(self, state: dict[str, Any]) -> None:
        self.steps, self.seconds, self._actor.latest = state["steps"], state["seconds"], state["latest"]
        self.replay.load_state_dict(state["replay"])
        self.pool.rng.bit_generator.state = state["pool_rng"]
        if self._actor.curiosity:
            self._actor.curiosity.load_state_dict(state["curiosity"])
        for name, callback in by_name(self.callbacks).items():
            if name in state.get("callbacks", {}):
                callback.load_state_dict(state["callbacks"][name])
        self._actor.abandon_episodes()
        held = self.replay.added - self.replay.oldest
        spans = [range(segment.start, segment.stop) for segment in self.writer.checkpoints.segments]
        if lost := self.replay.keep_only(spans):
            say(f"{lost:,} of the replay's {held:,} frames were dropped or damaged. The run goes on without them.")
            self._await_replay(held - lost)

    def _await_replay(self, frames: int) -> None:
        """Learning from a nearly empty replay would undo what the agent knows."""
        self.agent.rest_until(self.steps + max(0, self.settings.learning.starts_at - frames))
