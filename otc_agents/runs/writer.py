"""Opens a run for training: a new one, or the same one to resume. Never another's."""

import json
import platform
import re
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from otc_agents.console import say
from otc_agents.errors import BusyError, InputError
from otc_agents.runs import FORMAT
from otc_agents.runs.checkpoints import Checkpoints
from otc_agents.runs.claim import Claim, ClaimLostError
from otc_agents.runs.manifests import manifests, step_of
from otc_agents.runs.places import default_store, on_vertex, working_copy
from otc_agents.runs.run import Model, read_summary
from otc_agents.runs.sync import RUN_FILE, Sync
from otc_agents.runs.wandb_link import fetch_checkpoint
from otc_agents.settings import Settings
from otc_agents.stores import Bucket, Folder, Store, open_store


class RunWriter:
    """Works on local disk. A run in a bucket has a working copy in the user's cache, which `sync` uploads."""

    def __init__(self, address: str | Path | Store | None, settings: Settings) -> None:
        self.settings = settings
        self.store = default_store(settings) if address is None or address == "" else open_store(address)
        self.address, self.folder = self.store.address, working_copy(self.store)
        self.checkpoints = Checkpoints(self.folder)
        self.sync: Sync | None = None
        self.summary: dict[str, Any] = {}
        self._shares_its_place = not address and on_vertex()
        self._summary_lock = threading.Lock()

    @cached_property
    def stored(self) -> dict[str, Any] | None:
        """The summary as it was found, or None for a new run. Refuses a place that holds anything else."""
        if isinstance(self.store, Bucket):
            self.sync = Sync(self.checkpoints, Claim(self.store), lambda: self.summary)
        if stored := self.sync.claim.summary if self.sync else read_summary(self.store):
            self._refuse_changed_settings(self.store, must_have_them=bool(stored.get("checkpoint_step")))
        else:
            self._refuse_other_files()
        return stored

    @property
    def stored_status(self) -> str | None:
        """As it is where the run lives: a bucket can be behind the working copy."""
        return ((self.sync.claim.summary if self.sync else self.summary or self.stored) or {}).get("status")

    @property
    def warm_start(self) -> str | None:
        """The weights to start from, unless the run has a checkpoint of its own."""
        return None if (self.stored or {}).get("checkpoint_step") else self.settings.warm_start

    def check(self) -> None:
        """Refuses a run that could not be written, or that another writer has. Changes nothing."""
        stored = self.stored
        self.check_writable()
        if (self.folder.path / ".lock").exists():
            with locked(self.folder, self.address):
                pass
        if self.sync and stored and not self._was_last_written_here():  # if it was, the free lock shows that it ended
            self.sync.claim.await_lapse()

    def check_writable(self) -> None:
        try:
            tempfile.TemporaryFile(dir=self.nearest_folder).close()
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder.address}: {error.strerror}. Choose another run.") from None
        if isinstance(self.store, Bucket):
            self.store.write(probe := f".probe-{uuid.uuid4().hex}", b"")
            self.store.delete(probe)

    @property
    def nearest_folder(self) -> Path:
        """The working folder, or what exists of the way to it."""
        return next(path for path in (self.folder.path, *self.folder.path.parents) if path.exists())

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Fetches or creates the run, and holds it while the caller restores from it."""
        stored = self.stored
        with locked(self.folder, self.address):
            if self.sync.claim.has_moved() if self.sync else read_summary(self.folder) != stored:
                raise self._changed()
            self.summary = stored or {}
            for name in self.folder.files(".partial*"):
                self.folder.delete(name)
            if self.sync:
                newest = max(map(step_of, self.folder.files("checkpoints/*")), default=0)
                ahead = bool(stored and self._was_last_written_here() and newest > stored.get("checkpoint_step", 0))
                ours = read_summary(self.folder) or {}
                self.sync.download(same_run=bool(stored and stored["id"] == ours.get("id")), ours_is_ahead=ahead)
                if ahead:
                    self.summary = ours | {"writer": self.summary.get("writer")}
            self.note(**self.summary or {"id": uuid.uuid4().hex, "status": "interrupted", "steps": 0, "seconds": 0})
            if not manifests(self.folder.files("checkpoints/*")):
                if self.summary.get("checkpoint_step"):
                    raise InputError(
                        f"{self.address} has lost its checkpoints, so it cannot go on. Choose another run."
                    )
                if self.settings.wandb.restore:
                    self._restore_from_wandb()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the run while it trains."""
        with locked(self.folder, self.address):
            if read_summary(self.folder) != self.summary:
                raise self._changed()
            versions = {name: version(name) for name in ("otc-agents", "torch", "gymnasium", "numpy")}
            start: dict[str, Any] = {"status": "running", "error": None, "test_score": None, "reported": None}
            start |= {"versions": versions | {"python": platform.python_version()}}
            if self.sync:
                claim = self.sync.claim
                self.folder.write(".claiming", claim.writer.encode())  # the claim may land, and we never hear
                try:
                    claim.publish((claim.summary or self.summary) | start)
                except ClaimLostError:
                    raise self._changed() from None
                start["writer"] = claim.writer
            self.folder.write("config.yaml", self.settings.to_yaml().encode())
            self.note(**start)
            try:
                if self.sync:
                    self.sync.start()
                yield
            finally:
                if self.sync:
                    self.sync.stop()

    def note(self, **changes: Any) -> None:
        """Updates summary.json."""
        with self._summary_lock:
            summary = {"format": FORMAT, "best_score": None} | self.summary | changes
            self.folder.write("summary.json", json.dumps(summary, indent=2).encode())
            self.summary = summary

    def amend(self, **changes: Any) -> None:
        """Adds to the summary of a run at rest, unless it has changed since we saw it. Training takes them away."""
        _ = self.stored
        if (status := self.stored_status) not in ("finished", "interrupted"):
            return
        if self.sync:
            with suppress(ClaimLostError):
                self.sync.claim.publish({"status": status} | changes)
        else:
            with suppress(BusyError), locked(self.folder, self.address):
                if (summary := self.summary or self.stored) and summary == read_summary(self.folder):
                    self.note(**summary | changes)
                    self.stored = self.summary

    def save_model(self, name: str, model: Model) -> None:
        self.folder.write(f"model/{name}.safetensors", model.to_bytes())

    def best_score(self) -> float | None:
        """The file itself says how good it is: it can be newer than the checkpoint."""
        try:
            best = self.folder.read("model/best.safetensors")
            return Model.from_bytes(best, "model/best.safetensors").score if best else None
        except InputError as error:
            say(f"{error} The next validation replaces it.")
            return None

    def without_replay(self) -> dict[str, bytes]:
        """The files of a run that can carry on from the latest checkpoint, though with an empty replay."""
        latest = self.checkpoints.latest
        assert latest
        names = ["config.yaml", latest.state, "model/best.safetensors", *self.folder.files("logs/*.csv")]
        files = {name: content for name in names if (content := self.folder.read(name))}
        return files | {latest.name: latest._replace(replay=()).to_bytes()}

    def _was_last_written_here(self) -> bool:
        ours, theirs = read_summary(self.folder) or {}, self.stored or {}
        writers = ours.get("writer"), (self.folder.read(".claiming") or b"").decode()
        return ours.get("id") == theirs.get("id") and theirs.get("writer") in writers

    def _changed(self) -> InputError:
        return InputError(f"{self.address} has changed since this Trainer opened it. Make a new Trainer.")

    def _restore_from_wandb(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            if fetch_checkpoint(self.settings.wandb, Path(name)):
                artifact = Folder(name)
                artifact.address = f"W&B's run {self.settings.wandb.id}"
                self._refuse_changed_settings(artifact, must_have_them=True)
                for file in sorted(filter(RUN_FILE.fullmatch, artifact.files()), key=step_of):
                    self.folder.write(file, artifact.read(file) or b"")
                say(f"Fetched the latest checkpoint of {artifact.address}.")

    def _refuse_other_files(self) -> None:
        if self._shares_its_place:
            names = list(filter(RUN_FILE.fullmatch, self.store.files()))
        else:
            names = list(self.store.files()) if self.sync else [path.name for path in self.folder.path.glob("*")]
        if "summary.json" in names and any(name.startswith("checkpoints") for name in names):
            raise InputError(f"{self.address} has a damaged summary.json. Restore it, or choose another run.")
        # Papermill may be writing its output notebook into the folder that it is about to train in.
        if others := [name for name in names if not re.fullmatch(r"\..*|.*\.ipynb|report\.html", name)]:
            raise InputError(f"{self.address} is not a run, and holds {min(others)}. Choose a new or empty folder.")

    def _refuse_changed_settings(self, store: Store, must_have_them: bool) -> None:
        if (config := store.read("config.yaml")) is None:
            if must_have_them:
                raise InputError(f"{store.address} has lost its config.yaml. Restore it, or choose another run.")
            return
        before, now = Settings.from_yaml(config, f"{store.address}/config.yaml").identity(), self.settings.identity()
        if changes := [f"  {key}: {before[key]} there, {now[key]} now" for key in now if now[key] != before[key]]:
            heading = f"{store.address} was trained with other settings. Use those, or choose another run:"
            raise InputError("\n".join([heading, *changes]))


@contextmanager
def locked(folder: Folder, address: str) -> Iterator[None]:
    """Keeps other processes on this machine out. The system frees the lock if we die."""
    lock = filelock.FileLock(folder.path / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise BusyError(address) from None
    try:
        yield
    finally:
        lock.release()
