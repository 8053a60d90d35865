"""Checkpoints on a clock and at the end, and sees the run safely into its bucket and W&B."""

from __future__ import annotations

import errno
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from otc_agents.agent.rainbow import DivergedError
from otc_agents.console import say
from otc_agents.errors import OtcError
from otc_agents.runs.claim import ClaimLostError
from otc_agents.runs.sync import Sync
from otc_agents.training.callbacks import Callback, Every

if TYPE_CHECKING:
    from otc_agents.training.trainer import Trainer


class Saving(Callback):
    SECONDS_AFTER_SIGNAL = 12.0  # a preempted VM has 30 in all, and Python takes a few to exit
    PATIENCE_SECONDS = 120.0  # at the end, with a bucket or W&B that takes nothing

    def on_start(self, trainer: Trainer) -> None:
        settings = trainer.settings
        self.save_clock, self.note_clock = Every(settings.checkpoint.every_seconds), Every(settings.log.every_seconds)
        self.artifact_clock = Every(settings.wandb.checkpoint_every_seconds)

    def on_iteration(self, trainer: Trainer) -> None:
        writer, checkpoints = trainer.writer, trainer.writer.checkpoints
        if writer.sync and writer.sync.lost:
            raise writer.sync.lost
        trainer.stopwatch.lap("other")
        if self.save_clock.due() and checkpoints.step == checkpoints.ordered_step and not trainer.stopping:
            self._save(trainer, as_artifact=self.artifact_clock.due())
        elif self.note_clock.due():
            progress = _progress(trainer)
            checkpoints.later(lambda: writer.note(**progress))
            self.note_clock.restart()
        checkpoints.keep_up(trainer.replay)
        trainer.stopwatch.lap("saving")

    def on_end(self, trainer: Trainer) -> None:
        try:
            self._conclude(trainer)
        finally:
            if wandb := trainer.metrics.wandb:
                deadline = Every(self.PATIENCE_SECONDS)
                wandb.close(bool(trainer.failure), lambda: deadline.due() or self._must_leave(trainer))

    def _conclude(self, trainer: Trainer) -> None:
        writer, failure = trainer.writer, trainer.failure
        try:
            writer.checkpoints.wait()
            if not isinstance(failure, DivergedError | ClaimLostError):
                self._save(trainer, as_artifact=True)
                writer.checkpoints.wait()
        except Exception as error:  # a failed GPU gives no weights, but the last checkpoint must still be synced
            failure = failure or error
        if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
            failure = OtcError(f"The disk of {writer.folder.path} is full. Free some space, and the run can resume.")
        finished = trainer.finished and trainer.metrics.last_step("evaluation") == trainer.steps
        status = "failed" if failure else "finished" if finished else "interrupted"
        with suppress(*[OSError] if failure else []):
            writer.note(status=status, error=failure and f"{type(failure).__name__}: {failure}")
        if writer.sync:
            self._finish_sync(trainer, writer.sync)
        if writer.checkpoints.step:
            say(f"{status.capitalize()}. Saved at step {writer.checkpoints.step:,} in {writer.address}")
        if status == "finished" and not trainer.agent.updates:
            say(f"Nothing was learnt: learning.starts_at is {trainer.settings.learning.starts_at:,} steps.")
        if failure and failure is not trainer.failure:
            raise failure from None

    def _finish_sync(self, trainer: Trainer, sync: Sync) -> None:
        advice = f"The run is safe in {trainer.writer.folder.path}: the same command, on this machine, uploads it."
        sync.finish()
        while not sync.finished:
            if sync.lost:
                raise sync.lost
            if self._must_leave(trainer):
                say(f"The bucket is behind. {advice}")
                return
            if sync.error and time.monotonic() - sync.progress_at > self.PATIENCE_SECONDS:
                raise OtcError(f"{sync.error}\n{advice}")
            time.sleep(0.02)

    def _must_leave(self, trainer: Trainer) -> bool:
        return trainer.signals.seconds_since() > self.SECONDS_AFTER_SIGNAL

    def _save(self, trainer: Trainer, as_artifact: bool) -> None:
        """Takes a copy of the state. All the rest happens in the background."""
        writer, checkpoints, progress = trainer.writer, trainer.writer.checkpoints, _progress(trainer)
        self.save_clock.restart()
        if trainer.steps != checkpoints.ordered_step:
            checkpoints.later(writer.save_model, "final", trainer.model())
            checkpoints.save(trainer.steps, trainer.state_dict(), trainer.replay)
        if not trainer.steps:
            return
        checkpoints.later(lambda: writer.note(**progress, checkpoint_step=checkpoints.step))
        if writer.sync:
            checkpoints.later(writer.sync.nudge)
        if as_artifact and (wandb := trainer.metrics.wandb):
            counters = progress | {"updates": trainer.agent.updates}
            checkpoints.later(lambda: wandb.checkpoint(writer.without_replay(), counters))
            self.artifact_clock.restart()


def _progress(trainer: Trainer) -> dict[str, float]:
    return {"steps": trainer.steps, "seconds": trainer.seconds}
