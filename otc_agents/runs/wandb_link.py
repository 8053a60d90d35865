"""Copies a run's settings, metrics, videos and checkpoints to Weights & Biases.

The client lives in a child process, which runs `wandb_client`. Its exit hooks wait for the server
without limit, and its silence and its runs are global, so in ours it could be neither abandoned nor kept
from a run that the user has open.
"""

import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from otc_agents.console import say
from otc_agents.errors import InputError, OtcError
from otc_agents.runs import wandb_client
from otc_agents.runs.wandb_client import Entry
from otc_agents.settings.schema import Settings, WandbSettings

ROUND_SECONDS = 15.0  # the client itself sends no more often
ANSWER_SECONDS = 20
KEPT_VIDEOS = 8
USERS_OWN = {"WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_LAUNCH"}  # these would join us to a run of the user's

Checkpoint = tuple[dict[str, bytes], dict[str, float]]


def check(settings: WandbSettings) -> str:
    """A line for `otc doctor`. It does not ask the server."""
    with closing(_Child()) as child:
        mode = child.call("mode")
    return f"project {settings.project}, {mode}"


def fetch_checkpoint(settings: WandbSettings, folder: Path) -> bool:
    """Downloads the latest artifact's files. False means that W&B answered that there is none."""
    with closing(_Child()) as child:
        if (mode := child.call("mode")) != "online":
            raise InputError(f"wandb.restore needs W&B online, and it is {mode}. Unset WANDB_MODE or wandb.restore.")
        try:
            return child.call("download", settings.entity, settings.project, settings.id, folder, ANSWER_SECONDS)
        except OtcError as error:
            raise OtcError(
                f"Could not restore {settings.id} from W&B ({error}). Check the network and `wandb login --verify`, "
                "then try again, or set wandb.restore=false to start afresh."
            ) from None


class WandbLink:
    """One W&B run, fed by a daemon thread. After any failure it starts a new client and sends what is missing."""

    def __init__(
        self,
        settings: Settings,
        run_id: str,
        name: str,
        folder: Path,
        rows: list[tuple[str, int, dict[str, float]]],
        logged_until: int,
    ) -> None:
        wanted = settings.wandb
        self._identity = wanted.model_dump(include={"project", "entity"})
        self._identity |= {"id": run_id, "name": wanted.name or name}
        self._config = settings.model_dump(mode="json")
        self._folder, self._logged_until = folder.absolute(), logged_until
        self._entries: list[Entry] = [(step, table, values) for table, step, values in rows]
        self._videos: deque[int] = deque()
        self._pending: deque[Checkpoint] = deque(maxlen=1)
        self._closing, self._lock = threading.Event(), threading.Lock()
        self._child: _Child | None = None
        self._failed = self._abandoned = self._finished = self._complained = False
        self._thread = threading.Thread(target=self._keep_sending, name="wandb", daemon=True)
        self._thread.start()

    def write(self, table: str, step: int, values: dict[str, float]) -> None:
        self._entries.append((step, table, dict(values)))

    def histogram(self, name: str, step: int, counts: np.ndarray, edges: np.ndarray) -> None:
        self._entries.append((step, name, (counts.tolist(), edges.tolist())))

    def video(self, name: str, step: int, gif: bytes) -> None:
        self._videos.append(len(self._entries))
        self._entries.append((step, name, gif))
        if len(self._videos) > KEPT_VIDEOS:
            self._entries[self._videos.popleft()] = (0, name, {})

    def checkpoint(self, files: dict[str, bytes], counters: dict[str, float]) -> None:
        with self._lock:
            self._pending.append((dict(files), dict(counters)))

    def close(self, failed: bool, give_up: Callable[[], bool]) -> None:
        self._failed = failed
        self._closing.set()
        try:
            while self._thread.is_alive() and not give_up():
                self._thread.join(0.05)
        finally:
            self._abandoned = True
            if child := self._child:
                child.close()
        if not self._finished:
            say("Some of this run was not sent to W&B. Its metrics will follow if it is resumed.")
        elif self._pending:
            say("The last checkpoint was not sent to W&B.")

    def _keep_sending(self) -> None:
        pause = ROUND_SECONDS
        while not (self._finished or self._abandoned):
            try:
                self._child = _Child()
                with closing(self._child):
                    if not self._abandoned:
                        self._send(self._child)
            except (OtcError, OSError) as error:
                self._complain(error)
                if self._closing.wait(pause):
                    time.sleep(1)
                pause = min(2 * pause, 20 * ROUND_SECONDS)  # a new client costs seconds of a core

    def _send(self, child: "_Child") -> None:
        online = child.call("mode") == "online"
        if online:
            child.call("reach", ANSWER_SECONDS)
        first_new = child.call("start", self._identity, self._config, self._folder)
        if not online:
            first_new = self._logged_until + 1
        sent, last = 0, False
        while not last:
            last = self._closing.wait(ROUND_SECONDS if online else 1)
            if online:
                child.call("reach", ANSWER_SECONDS)  # the client keeps an outage to itself
            entries = self._entries[sent:]
            child.call("log", [entry for entry in entries if entry[0] >= first_new])
            sent += len(entries)
            self._logged_until = max([self._logged_until, *(entry[0] for entry in entries)])
            if self._pending and (online or last):  # offline, every artifact stays on the disk
                self._send_checkpoint(child)
        child.call("finish", self._failed)
        self._finished = True

    def _send_checkpoint(self, child: "_Child") -> None:
        checkpoint = self._pending[0]
        try:
            child.call("upload", *checkpoint)
        except OtcError as error:  # a full quota must not hold up the metrics
            return self._complain(error)
        with self._lock:
            if self._pending[0] is checkpoint:
                self._pending.clear()

    def _complain(self, error: Exception) -> None:
        if not (self._complained or self._abandoned):
            self._complained = True
            say(f"Could not send to W&B ({error}). Training carries on, and W&B will catch up when it can.")


class _Child:
    """Calls the methods of a `_Client` in another process."""

    def __init__(self) -> None:
        if not importlib.util.find_spec("wandb"):
            raise InputError("wandb is not installed. Run: pip install wandb")
        self._scratch = tempfile.mkdtemp(prefix="otc-")
        variables = {name: text for name, text in os.environ.items() if name not in USERS_OWN}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", wandb_client.__file__, self._scratch],
            env=variables | dict.fromkeys(["TMPDIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"], self._scratch),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # with no terminal it cannot prompt, and Ctrl-C does not reach it
        )

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise OtcError("the wandb client stopped unexpectedly") from None
        if isinstance(answer, OtcError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()  # the client's own service ends when its parent does
        with suppress(OSError), self._process:
            shutil.rmtree(self._scratch, ignore_errors=True)
