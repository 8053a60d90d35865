"""What is left of a sweep, and what that takes. Whatever can be refused is refused here, before any run starts."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from otc_agents.console import say
from otc_agents.errors import InputError
from otc_agents.launch.job import Job
from otc_agents.launch.sweep_file import Sweep
from otc_agents.runs import wandb_link
from otc_agents.runs.run import load_model
from otc_agents.runs.writer import RunWriter
from otc_agents.settings.tower import OBSTACLE_TOWER, TOWERS
from otc_agents.stores import READS_AT_ONCE, Bucket, open_store
from otc_agents.training.callbacks import as_callbacks

_PROCESS_BYTES = 600_000_000  # Python, torch and papermill
_REPORT_BYTES = 5_000_000


class Task(NamedTuple):
    name: str
    job: Job
    writer: RunWriter  # only to read with
    cores: int
    memory_bytes: int
    replay_bytes: int  # stored, like the next
    other_bytes: int


def plan(sweep: Sweep) -> list[Task]:
    """The runs that are not done."""
    top, drop = open_store(sweep.options.root), sweep.options.drop_replay
    jobs = {name: Job(top.under(name).address, overrides, drop) for name, overrides in sweep.runs.items()}
    writers = {name: RunWriter(top.under(name), job.settings) for name, job in jobs.items()}
    with ThreadPoolExecutor(READS_AT_ONCE) as threads:
        left = [name for name, done in zip(writers, threads.map(is_done, writers.values()), strict=True) if not done]
    if not left:
        return []
    from otc_agents.training import needs  # torch is slow to import

    game_of, weight_bytes, can_load = cache(needs.game_of), cache(needs.stored_weight_bytes), cache(_can_load)
    tasks = []
    for name in left:
        writer, settings, env = writers[name], writers[name].settings, writers[name].settings.env
        try:
            game = game_of(env, settings.agent.memory_steps)
            as_callbacks(settings.callbacks or ())
            if writer.warm_start:
                can_load(writer.warm_start)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        memory = _PROCESS_BYTES + needs.memory_bytes(settings, game)
        stored = needs.stored_replay_bytes(settings, game), weight_bytes(settings.agent, env.frame_stack, game)
        cores = env.count if env.id == OBSTACLE_TOWER else 1
        tasks.append(Task(name, jobs[name], writer, cores, memory, stored[0], stored[1] + _REPORT_BYTES))
    tasks[0].writer.check_writable()
    return tasks


def is_done(writer: RunWriter) -> bool:
    """Reported on, and trained as far as its settings ask, or as a callback of its own allowed."""
    settings, stored = writer.settings, writer.stored or {}
    if not stored.get("reported"):
        return False
    ended_by = settings.limit_reached(stored["steps"], stored["seconds"], stored["best_score"])
    return bool(ended_by) or stored["reported"] == settings.limits


def check_here(tasks: list[Task], at_once: int) -> None:
    """What only this machine can say. A Ray cluster's nodes are checked by each run."""
    from otc_agents.envs.unity.build import get_player
    from otc_agents.training.needs import TOWER_COMPRESSION

    settings = [task.writer.settings for task in tasks]
    for build in {(each.env.build, each.env.build_sha256) for each in settings if each.env.id == OBSTACLE_TOWER}:
        get_player(*build)
    for wandb in {each.wandb for each in settings if each.wandb.project}:
        wandb_link.check(wandb)
    first = tasks[0].writer
    fresh = [task for task in tasks if not task.writer.stored and task.writer.settings.env.id in TOWERS]
    need = _disk_bytes(fresh, at_once, isinstance(first.store, Bucket))
    if (free := shutil.disk_usage(first.nearest_folder).free) < need / TOWER_COMPRESSION:
        raise InputError(
            f"The sweep needs about {need / 1e9:,.1f} GB on this disk, and {free / 1e9:,.1f} GB is free. "
            "Free some space, or add `drop_replay: true` to its file."
        )


def announce(sweep: Sweep, tasks: list[Task], where: str) -> None:
    resumed, total = sum(bool(task.writer.stored) for task in tasks), len(sweep.runs)
    counts = f"{total - len(tasks):,} finished, {resumed:,} to resume, {len(tasks) - resumed:,} new"
    say(f"Runs: {counts}; {where}.")
    size = _disk_bytes(tasks, 0, in_bucket=False) / 1e9
    meanwhile = f", and {max(task.replay_bytes for task in tasks) / 1e9:,.2f} GB more for each while it trains"
    say(f"Storage: up to {size:,.2f} GB in {sweep.options.root}{meanwhile if sweep.options.drop_replay else ''}.")


def _disk_bytes(tasks: list[Task], at_once: int, in_bucket: bool) -> int:
    passing = sorted((task.replay_bytes for task in tasks if in_bucket or task.job.drop_replay), reverse=True)
    return sum(task.replay_bytes + task.other_bytes for task in tasks) - sum(passing[at_once:])


def _can_load(source: str) -> None:
    load_model(source)
