"""One player's process, and the gRPC server on loopback that it calls.

The player asks and Python answers: each call carries its news, and our reply is its next order.
mlagents-envs' own server is not used, because it listens on every interface, on a fixed port.
"""

import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import grpc
from mlagents_envs.communicator_objects import unity_to_external_pb2_grpc as service
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

from otc_agents.errors import OtcError

_OK, _QUIT = 200, 400

# Python joins gRPC's threads before it runs `atexit`, so a link that nobody closed would keep it alive for ever.
_EXITING = threading.Event()
threading._register_atexit(_EXITING.set)  # type: ignore[attr-defined]


class PlayerError(OtcError):
    """A player crashed, hung or said something that the game never would."""


class _Mailbox(service.UnityToExternalProtoServicer):
    def __init__(self) -> None:
        self.news: queue.SimpleQueue = queue.SimpleQueue()
        self.orders: queue.SimpleQueue = queue.SimpleQueue()
        self.closed = False

    def Exchange(self, request: Any, context: Any) -> Any:
        self.news.put(request)
        while not (self.closed or _EXITING.is_set()):
            with suppress(queue.Empty):
                return self.orders.get(timeout=0.5)
        return UnityMessageProto(header={"status": _QUIT})


class Link:
    def __init__(self, executable: Path, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._mailbox = _Mailbox()
        self.awaits_answer = False
        server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
        service.add_UnityToExternalProtoServicer_to_server(self._mailbox, server)
        self.port = server.add_insecure_port("127.0.0.1:0")
        self._log = tempfile.NamedTemporaryFile("a+b", prefix="otc-player-", suffix=".log")  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [executable, "--mlagents-port", str(self.port), "-logFile", self._log.name],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                # The player would send its calls to localhost through a proxy.
                env={name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
                start_new_session=True,  # Ctrl-C is for the trainer, which saves first
            )
        except OSError as error:
            raise PlayerError(f"Cannot start {executable}: {error.strerror}. Is it built for this system?") from None
        self.close = weakref.finalize(self, _shut_down, self.process, server, self._mailbox, self._log)
        server.start()

    def send(self, **unity_input: Any) -> None:
        self.awaits_answer = True
        self._mailbox.orders.put(UnityMessageProto(header={"status": _OK}, unity_input=unity_input))

    def receive(self) -> Any:
        deadline = time.monotonic() + self.timeout_seconds
        while time.monotonic() < deadline:
            with suppress(queue.Empty):
                news = self._mailbox.news.get(timeout=0.1)
                self.awaits_answer = False
                return news.unity_output
            if self.process.poll() is not None:
                raise self.failure(f"exited with status {self.process.returncode}")
        raise self.failure(f"did not answer in env.timeout_seconds={self.timeout_seconds:g}")

    def failure(self, what: str) -> PlayerError:
        """Ends the player, which would otherwise keep running, and says why."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 1500))
        log = self._log.read().decode(errors="replace").strip()
        self.close()
        return PlayerError(f"The Obstacle Tower player {what}." + (f" Its log ends:\n{log}" if log else ""))


def _shut_down(process: subprocess.Popen, server: grpc.Server, mailbox: _Mailbox, log: IO) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)  # it has nothing to save
        process.wait()
    mailbox.closed = True
    server.stop(grace=None)
    log.close()
