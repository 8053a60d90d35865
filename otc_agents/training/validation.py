"""Plays the validation seeds during training, once for all the callbacks that need the result."""

from __future__ import annotations

import io
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from otc_agents.console import say
from otc_agents.settings.tower import VALIDATION_SEEDS, score_column
from otc_agents.training.callbacks import Callback
from otc_agents.training.episodes import Episode, Playing, averages
from otc_agents.training.trials import evaluation_pool, play

if TYPE_CHECKING:
    from otc_agents.training.trainer import Trainer

_FILM_FRAMES = 200


class Validated(NamedTuple):
    score: float  # the mean floor on a tower, and the mean return elsewhere
    is_best: bool
    episodes: dict[int, Episode]  # by seed


class Validation(Callback):
    """At intervals, and at the end."""

    def on_iteration(self, trainer: Trainer) -> None:
        interval, last = trainer.settings.evaluation.every_steps, trainer.metrics.last_step("evaluation")
        due = trainer.stopping or trainer.steps // interval > last // interval
        if due and trainer.steps > last and not trainer.signals.received:
            trainer.stopwatch.lap("other")
            self._validate(trainer)
            trainer.stopwatch.lap("validating")

    def _validate(self, trainer: Trainer) -> None:
        settings, film = trainer.settings, list[np.ndarray]()

        def watch(playing: Playing, lanes: np.ndarray) -> bool:
            if settings.log.video and len(playing.shape) == 4 and len(film) < _FILM_FRAMES and 0 in lanes:
                film.append(playing.stacks.observations[0, -1, : settings.env.frame_size].copy())
            return bool(trainer.signals.received)

        seeds = VALIDATION_SEEDS[: settings.evaluation.validation_episodes]
        with closing(evaluation_pool(settings.changed(trainer.pool.same_build), len(seeds))) as pool:
            trials = play(trainer.agent.online, settings, pool, seeds, watch)
        episodes = {trial.seed: trial.episode for trial in trials}
        if len(episodes) < len(seeds):
            return
        row = averages(list(episodes.values())) | {"seconds": trainer.seconds, "players_replaced": pool.replaced}
        trainer.metrics.write("evaluation", trainer.steps, row)
        if film:
            trainer.metrics.video("evaluation/video", trainer.steps, _gif(film))
        column = score_column(settings.env.id)
        name, score = column.replace("_", " "), row[column]
        if is_best := trainer.best_score is None or score >= trainer.best_score:
            trainer.best_score = score
        say(f"Validation at step {trainer.steps:,}: {name} {score:.2f} (best {trainer.best_score:.2f})")
        for callback in reversed(trainer.callbacks):  # the models are safe before a user's code runs
            callback.on_validation(trainer, Validated(score, is_best, episodes))


class KeepModels(Callback):
    def on_validation(self, trainer: Trainer, result: Validated) -> None:
        if result.is_best:
            trainer.writer.save_model("best", trainer.model(result.score))
            trainer.writer.note(best_score=result.score)
        if trainer.settings.evaluation.keep == "all":
            trainer.writer.save_model(f"step-{trainer.steps}", trainer.model(result.score))


class StopAtScore(Callback):
    def on_validation(self, trainer: Trainer, result: Validated) -> None:
        if trainer.limit_reached == "evaluation.stop_at_score":
            trainer.stop()


def _gif(frames: list[np.ndarray]) -> bytes:
    pictures = [Image.fromarray(frame.squeeze()).quantize(64, Image.Quantize.FASTOCTREE) for frame in frames]
    gif = io.BytesIO()
    pictures[0].save(gif, "GIF", save_all=True, append_images=pictures[1:], duration=100, loop=0, optimize=False)
    return gif.getvalue()
