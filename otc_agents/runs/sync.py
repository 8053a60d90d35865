"""Keeps a run in a bucket up with its working copy on disk, without ever holding up training.

One thread renews the claim and uploads the logs, and another uploads checkpoints, which can take long.
Every write and delete names the generation that it expects to find.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from otc_agents.console import say
from otc_agents.errors import OtcError
from otc_agents.runs.checkpoints import Checkpoints
from otc_agents.runs.claim import Claim, ClaimLostError
from otc_agents.runs.manifests import DAMAGE, Manifest, files_of, is_sound, manifest_name, manifests, step_of
from otc_agents.stores import READS_AT_ONCE, ConflictError, Stored, crc32c

# Nothing else under the prefix is ever copied, and only old checkpoints are ever deleted.
RUN_FILE = re.compile(r"config\.yaml|(logs|checkpoints|model)(/[^/.][^/]*)+")


class _Stopped(BaseException):
    pass


class Sync:
    def __init__(self, checkpoints: Checkpoints, claim: Claim, summary: Callable[[], dict[str, Any]]) -> None:
        self.checkpoints, self.claim, self.summary = checkpoints, claim, summary
        self.folder, self.bucket = checkpoints.folder, claim.bucket
        self._errors: dict[Callable, OtcError] = {}  # each thread's latest, until it works again
        self.lost: ClaimLostError | None = None
        self.progress_at = 0.0
        self._generations: dict[str, int] = {}  # of the bucket's files
        self._sent: dict[str, Stored | None] = {}  # the state of each file on disk when the bucket last equalled it
        self._committed: Manifest | None = None
        self._logs_lock = threading.Lock()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._finishing = self.finished = False

    @property
    def error(self) -> OtcError | None:
        return next(iter(self._errors.copy().values()), None)

    def download(self, same_run: bool, ours_is_ahead: bool) -> None:
        """Fetches what the working copy lacks. Unless it is ahead of the bucket, its differences go first."""
        step = (self.claim.summary or {}).get("checkpoint_step", 0)
        with suppress(*DAMAGE):
            self._committed = Manifest.read(self.bucket, manifest_name(step)) if step else None
        listed = {name: stored for name, stored in self.bucket.files().items() if RUN_FILE.fullmatch(name)}
        remote = {name: stored for name, stored in listed.items() if step_of(name) <= step}  # the rest never counted
        local = set(filter(RUN_FILE.fullmatch, self.folder.files()))
        same = {name for name in local & remote.keys() if crc32c(self.folder.read(name) or b"") == remote[name].crc32c}

        def is_kept(name: str) -> bool:
            """The bucket's copy may be the damaged one."""
            if name.endswith(".zst"):
                return same_run and is_sound(name, self.folder.read(name) or b"")
            return ours_is_ahead or (same_run and name == manifest_name(step) and not self._committed)

        stale = {name for name in local - same if not is_kept(name)}
        for name in (*manifests(stale), *stale):  # manifests go first and come back last
            self.folder.delete(name)
        missing = remote.keys() - (local - stale)
        if (size := sum(remote[name].size for name in missing)) > 1e8:
            say(f"Downloading {size / 1e9:.1f} GB from {self.bucket.address}")
        with ThreadPoolExecutor(READS_AT_ONCE) as threads:
            for names in (missing - set(manifests(missing)), manifests(missing)):
                list(threads.map(self._fetch, names))
        self._generations = {name: stored.generation for name, stored in listed.items()}
        self._sent = {name: self.folder.describe(name) for name in same | missing}
        if not files_of(self._committed) <= self._sent.keys():
            self._committed = None  # so it is mended from here

    def start(self) -> None:
        """Call it with the claim just taken."""
        for thread in self._threads:
            thread.join()
        self._stop.clear()
        self._finishing, self.finished, self._errors = False, False, {}
        self._upload(["config.yaml"])
        rounds = {self._send_logs: self._stop, self._send_checkpoint: self._wake}
        self._threads = [threading.Thread(target=self._repeat, args=each, daemon=True) for each in rounds.items()]
        for thread in self._threads:
            thread.start()

    def nudge(self) -> None:
        """There is a new checkpoint."""
        self._wake.set()

    def finish(self) -> None:
        """Nothing more will change on disk. `finished` turns true once the bucket has it all, and the claim ends."""
        self._finishing, self.progress_at = True, time.monotonic()
        self.nudge()

    def stop(self) -> None:
        self._stop.set()
        self.nudge()

    def _repeat(self, send: Callable[[], None], alarm: threading.Event) -> None:
        pause = self.claim.BEAT_SECONDS
        with suppress(_Stopped):
            while True:
                if alarm.wait(pause) and alarm is self._wake:
                    alarm.clear()
                try:
                    self._check_stop()
                    send()
                    self._errors.pop(send, None)
                    pause = self.claim.BEAT_SECONDS
                except ClaimLostError as error:
                    self.lost = error
                    self.stop()
                except Exception as error:  # a dead thread would leave the run unsynced without a word
                    if not self.error:
                        say(f"Syncing is behind, and will catch up. {error}")
                    self._errors[send], pause = OtcError(error), self.claim.BEAT_SECONDS / 5

    def _send_logs(self) -> None:
        if not self._finishing:
            self.claim.publish(self._progress())
            self._upload_logs()

    def _send_checkpoint(self) -> None:
        finishing = self._finishing  # read first: all that came before it is on disk
        with self.checkpoints.pinned() as latest:
            is_new = latest is not None and latest != self._committed
            self._upload([*(latest.parts if latest and is_new else ()), *self.folder.files("model/*")])
            if is_new or finishing:
                self._upload_logs()  # or a run resumed elsewhere would have a gap in its curves
            if latest and is_new:
                self._upload([latest.name])
                self.claim.publish(self._progress() | {"checkpoint_step": latest.step})
                self._committed, previous = latest, self._committed
                self._prune(files_of(latest, previous) | {segment.file for segment in self.checkpoints.segments})
        if finishing:
            self.claim.publish(self.summary())
            self.finished = True
            self.stop()
        for segment in self.checkpoints.segments:  # ahead of the checkpoint that will need them
            if not self._wake.is_set():
                self._upload([segment.file])

    def _progress(self) -> dict[str, Any]:
        return {key: value for key, value in self.summary().items() if key in ("steps", "seconds", "best_score")}

    def _upload_logs(self) -> None:
        with self._logs_lock:
            self._upload(filter(RUN_FILE.fullmatch, self.folder.files("logs/*")))

    def _upload(self, names: Iterable[str]) -> None:
        for name in names:
            on_disk = self.folder.describe(name)
            if on_disk != self._sent.get(name) and (content := self.folder.read(name)) is not None:
                self._check_stop()
                self.claim.confirm()
                self._generations[name] = self._write(name, content)
                self._sent[name], self.progress_at = on_disk, time.monotonic()

    def _write(self, name: str, content: bytes) -> int:
        try:
            return self.bucket.write(name, content, self._generations.get(name, 0))
        except ConflictError:
            stored = self.bucket.describe(name)
            if stored and stored.crc32c == crc32c(content):  # ours, though its answer never came
                return stored.generation
            self.claim.publish({})  # raises, unless the run is still ours to overwrite
            return self.bucket.write(name, content, stored.generation if stored else 0)

    def _prune(self, kept: set[str]) -> None:
        stale = {name for name in list(self._generations) if name.startswith("checkpoints/")} - kept
        for name in (*manifests(stale), *stale.difference(manifests(stale))):
            self._check_stop()
            self.claim.confirm()
            with suppress(ConflictError):
                self.bucket.delete(name, self._generations[name])
            del self._generations[name]
            self._sent.pop(name, None)

    def _fetch(self, name: str) -> None:
        if (content := self.bucket.read(name)) is None:
            raise OtcError(f"{self.bucket.address} is changing. Is it being trained somewhere else?")
        self.folder.write(name, content)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise _Stopped
