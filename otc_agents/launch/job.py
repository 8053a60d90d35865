"""One run: executes train.ipynb, passes signals on to its kernel, and keeps the report in the run.

Sweeps, Ray, the VM's service and Vertex AI all come through here. As a program, it takes a job's JSON file.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import psutil

from otc_agents.errors import BusyError, OtcError
from otc_agents.launch.kit import KERNEL, KIT
from otc_agents.runs.pruning import drop_replay
from otc_agents.runs.writer import RunWriter
from otc_agents.settings import Settings
from otc_agents.training.signals import StopSignals

_BUSY_TRIES, _BUSY_PAUSE_SECONDS = 3, 8  # its last writer may still be saving


class Job(NamedTuple):
    run: str | None
    overrides: dict[str, Any]  # the preset is one of them
    drop_replay: bool = False

    @property
    def settings(self) -> Settings:
        return Settings.load(overrides=self.overrides)


def overrides_for_host(settings: Settings, keys: Container[str], has_gpu: bool) -> dict[str, Any]:
    """With their proper types. On a host that is paid for its GPU, `auto` would take the CPU if the driver broke."""
    return settings.chosen(keys) | ({"device": "cuda"} if has_gpu and settings.device == "auto" else {})


def execute(job: Job, echo: TextIO | None = None) -> str | None:
    """Returns what went wrong, if anything did. After a signal, it raises once the run and its report are saved."""
    with (signals := StopSignals()).deferred(), tempfile.TemporaryDirectory() as folder:
        try:
            writer = RunWriter(job.run, job.settings)
            _ = writer.stored  # refuses a place that is not this run's, where no report may go
            for attempt in range(_BUSY_TRIES):
                signals.unless_received(lambda: time.sleep(_BUSY_PAUSE_SECONDS if attempt else 0))  # noqa: B023
                if signals.received:
                    return None
                error = _papermill(job, report := Path(folder, "report.ipynb"), echo, signals)
                if not (error or "").startswith(BusyError.__name__):
                    _keep_report(report, writer)
                    break
            if not error:
                _conclude(job, RunWriter(job.run, writer.settings))
            return error
        except (OtcError, OSError) as problem:
            return f"{type(problem).__name__}: {problem}"


def execute_apart(job: Job, environment: dict[str, str], stopping: Callable[[], bool] = bool) -> str | None:
    """The same in a process of its own, which saves and ends when it is told to, or when this one ends."""
    command = [sys.executable, "-Pm", __name__, "-"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        with subprocess.Popen(command, **pipes, env=os.environ | environment, start_new_session=True) as process:
            assert process.stdin
            try:
                process.stdin.write(json.dumps(job._asdict()).encode() + b"\n")
                process.stdin.flush()
                while process.poll() is None and not stopping():
                    time.sleep(0.05)
            finally:
                process.communicate()  # closes its input, and waits
        log.seek(0)
        said = log.read()
    if process.returncode < 0 or process.returncode > 128:
        raise OtcError(f"Its process was stopped by signal {abs(process.returncode) % 128}.")
    return said.rpartition("\0")[2].strip()[-2000:] if process.returncode else None


def _papermill(job: Job, report: Path, echo: TextIO | None, signals: StopSignals) -> str | None:
    import nbformat
    import papermill
    from traitlets.config import Config

    # Kernels that start together can pick the same TCP ports.
    sockets = Config({"KernelManager": {"transport": "ipc", "ip": str(report.with_name("kernel"))}})
    options = {"kernel_name": KERNEL, "config": sockets, "shutdown_kernel": "immediate", "start_timeout": 300}
    parameters = {"run": job.run, "overrides": job.overrides} | dict.fromkeys(["preset", "steps", "seed"])  # if edited
    relay = threading.Thread(target=_relay, args=[signals, done := threading.Event()], daemon=True)
    relay.start()
    try:
        papermill.execute_notebook(
            KIT / "notebooks/train.ipynb", report, parameters, progress_bar=False, stdout_file=echo, **options
        )
    except papermill.PapermillExecutionError as error:
        return f"{error.ename}: {error.evalue}"
    except RuntimeError as error:
        cause = f"The kernel {'was stopped' if signals.received else 'died, perhaps for want of memory'}. ({error})"
        notebook = nbformat.read(report, 4)
        notebook.cells.insert(0, nbformat.v4.new_markdown_cell(f"**{cause}**"))
        nbformat.write(notebook, report)
        return cause
    finally:
        done.set()
    return None


def _relay(signals: StopSignals, done: threading.Event) -> None:
    """Our only child is the kernel. The players, below it, must live until it has saved."""
    told = set[psutil.Process]()
    while not done.wait(0.1):
        with suppress(psutil.Error):
            for kernel in set(psutil.Process().children() if signals.received else ()) - told:
                kernel.terminate()
                told.add(kernel)


def _keep_report(report: Path, writer: RunWriter) -> None:
    from nbconvert import HTMLExporter

    page, _ = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True).from_filename(str(report))
    for store in dict.fromkeys([writer.folder, writer.store]):  # the disk first, which keeps it if the bucket fails
        store.write("report.ipynb", report.read_bytes())
        store.write("report.html", page.encode())


def _conclude(job: Job, writer: RunWriter) -> None:
    writer.amend(reported=writer.settings.limits)
    if job.drop_replay:
        drop_replay(writer.address)
    if writer.sync and writer.stored_status == "finished":  # the bucket has them, and a few runs would fill the disk
        shutil.rmtree(writer.folder.path / "checkpoints", ignore_errors=True)


def _stop_with_the_launcher() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    if sys.argv[1] != "-":
        sys.exit(execute(Job(**json.loads(Path(sys.argv[1]).read_text())), sys.stdout))
    given = Job(**json.loads(input()))
    threading.Thread(target=_stop_with_the_launcher, daemon=True).start()
    failure = execute(given)
    sys.exit(failure and f"\0{failure}")
