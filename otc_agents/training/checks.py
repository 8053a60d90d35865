"""What a run needs of the machine. `otc doctor` reports on each need, and a Trainer stops at the first unmet one."""

import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from otc_agents import machine
from otc_agents.agent import hardware, proof
from otc_agents.agent.rainbow import DivergedError
from otc_agents.console import say
from otc_agents.envs.pools import make_pool
from otc_agents.errors import InputError, OtcError
from otc_agents.runs import wandb_link
from otc_agents.runs.writer import RunWriter
from otc_agents.settings import Settings
from otc_agents.settings.tower import OBSTACLE_TOWER, TOWERS
from otc_agents.training import needs
from otc_agents.training.episodes import Playing

_TRIAL_STEPS = 30  # more than a player may turn without showing anything new


class Concern(str):
    """A finding that does not stop a run, but that its owner should hear."""


def doctor(settings: Settings | None = None, run: str | Path | None = None) -> bool:
    """Prints a line for each thing that such a run needs. Returns whether it has them all."""
    failed = set()
    for name, check in Checks(RunWriter(run, settings or Settings.load())).needed().items():
        try:
            if name == "player" and "build" in failed:
                continue
            finding = check()
            verdict = "warn" if isinstance(finding, Concern) else "ok"
        except (OtcError, OSError) as error:
            failed.add(name)
            verdict, finding = "FAIL", str(error)
        print(f"{verdict:5}{name:12}{finding}".replace("\n", "\n" + " " * 17), flush=True)
    return not failed


def preflight(writer: RunWriter) -> Settings:
    """Returns the run's settings, less any speed-up that is not sound on this machine."""
    checks = Checks(writer)
    for check in checks.needed().values():
        if isinstance(finding := check(), Concern):
            say(finding)
    return checks.settings


class Checks:
    """Each check returns what it found, or raises with the remedy. None leaves anything behind but the build."""

    def __init__(self, writer: RunWriter) -> None:
        self.writer, self.settings, self.env = writer, writer.settings, writer.settings.env

    def needed(self) -> dict[str, Callable[[], str]]:
        """The quick ones come first."""
        checks = {"torch": self.torch, "run": self.run}
        if self.env.id not in TOWERS:
            checks["environment"] = self.environment
        if self.settings.wandb.project:
            checks["wandb"] = lambda: wandb_link.check(self.settings.wandb)
        checks |= {"memory": self.memory, "disk": self.disk}
        with suppress(InputError):  # which the first check reports
            if hardware.has_graphs(hardware.pick_device(self.settings.device)):
                checks["fast path"] = self.fast_path
        if self.env.id == OBSTACLE_TOWER:
            checks |= {"build": self.build, "display": self.display, "player": self.player}
        return checks

    def torch(self) -> str:
        device, version = hardware.pick_device(self.settings.device), torch.__version__
        if device.type == "cpu":
            if self.settings.device == "auto" and Path("/dev/nvidiactl").exists():
                return Concern(
                    f"torch {version} cannot use this machine's NVIDIA GPU, so the CPU will train. "
                    "Install a CUDA build of torch, and a driver that is new enough for it."
                )
            return f"{version} on the CPU, with {machine.cores()} cores"
        try:
            torch.ones(8, 8, device=device).matmul(torch.ones(8, 8, device=device)).sum().item()
        except RuntimeError as error:
            problem = str(error).splitlines()[0]
            raise OtcError(f"torch {version} fails on the GPU ({problem}). Install a build for this card.") from None
        return f"{version} on {torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"

    def run(self) -> str:
        self.writer.check()
        stored = self.writer.stored
        state = f"{stored['status']} at step {stored['steps']:,}" if stored else "new"
        return f"{self.writer.address} is {state}, and can be written"

    def environment(self) -> str:
        return f"{self.env.id} has {self._game.action_count} actions, and gives frames of {self._game.frame_shape}"

    def memory(self) -> str:
        capacity, each = self.settings.replay.capacity, self._game.frame_bytes
        room = max(0, machine.available_bytes() - needs.memory_beside_replay(self.settings))
        need = capacity * each
        found = f"replay.capacity={capacity} needs {need / 1e9:.1f} GB of memory, and {room / 1e9:.1f} GB is free"
        if need > room:
            fewer = f"lower env.count={self.env.count}, " if self.env.id == OBSTACLE_TOWER else ""
            fits = int(room * 0.9 / each) // 1000 * 1000
            raise InputError(f"{found}. Close other programs, {fewer}or start a run with replay.capacity={fits}.")
        return found

    def disk(self) -> str:
        folder = self.writer.folder
        held = sum(stored.size for stored in folder.files("checkpoints/**").values())
        need = max(0, needs.stored_replay_bytes(self.settings, self._game) - held)
        free = shutil.disk_usage(self.writer.nearest_folder).free
        found = f"checkpoints need about {need / 1e9:.1f} GB more in {folder.address}, and {free / 1e9:.1f} GB is free"
        if need <= free:
            return found
        shortage = f"The {found}. Free some space, or start a run with a lower replay.capacity."
        if self.env.id in TOWERS and free < need / needs.TOWER_COMPRESSION:
            raise InputError(shortage)
        return Concern(shortage)

    def fast_path(self) -> str:
        if self.settings.changed(proof.PLAIN) == self.settings:
            return "is switched off"
        frame_shape, dtype, action_count = self._game
        try:
            if not (part := proof.difference(self.settings, (self.env.frame_stack, *frame_shape), dtype, action_count)):
                return "gives the priorities, weights and actions of the plain path"
            problem = f"gives other {part} than the plain one"
        except (RuntimeError, DivergedError) as error:
            problem = f"fails ({str(error).splitlines()[0]})"
        self.settings = self.settings.changed(proof.PLAIN)
        return Concern(
            f"On this GPU the fast path {problem}, so the slower plain path will train. "
            "Setting cuda_graphs=false or precision=fp32 may keep part of the speed."
        )

    def build(self) -> str:
        from otc_agents.envs.unity.build import get_player

        return str(get_player(self.env.build, self.env.build_sha256))

    def display(self) -> str:
        """Only the player can tell whether a display is good enough, so this never fails."""
        from otc_agents.envs.unity.display import Display

        if sys.platform != "linux":
            return "the system's own"
        with closing(Display()) as display:
            if display.problem:
                return Concern(display.problem)
            renderer = display.renderer()
        name = "a private Xvfb" if display.private else f"DISPLAY={display.name}"
        if renderer == "":
            return Concern(f"OpenGL does not work on {name}. Install the GL parts of the driver, or libgl1-mesa-dri.")
        return f"{name}, drawn by {renderer or 'a renderer that glxinfo (mesa-utils) would name'}"

    def player(self) -> str:
        """Turns on the spot, which makes the player prove that it draws."""
        trial = self.env.model_copy(update={"count": 1, "frame_skip": 1, "actions": "six"})
        with closing(make_pool(trial, np.random.default_rng(0))) as pool:
            playing, times, replaced = Playing(pool), [time.monotonic()], 0
            while len(times) <= _TRIAL_STEPS:
                playing.begin(np.flatnonzero(playing.idle))
                playing.act(lambda _: np.zeros(1, int))
                if len(playing.collect().lanes):
                    times.append(time.monotonic())
                if pool.replaced > replaced:  # the trial is of one player from start to end
                    replaced, times = pool.replaced, [time.monotonic()]
                if replaced > 1:
                    raise OtcError(f"Two players failed in their first {_TRIAL_STEPS} steps, so a run would not last.")
        speed = (_TRIAL_STEPS - 1) / (times[-1] - times[1])
        return f"starts in {times[1] - times[0]:.1f} s, draws, and plays {speed:,.0f} steps a second"

    @cached_property
    def _game(self) -> needs.Game:
        return needs.game_of(self.env, self.settings.agent.memory_steps)
