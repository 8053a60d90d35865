"""The record of the host's one job, which the guard reads too, and how the job is getting on."""

import csv
import json
import os
import time
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

STATE = Path(os.environ.get("OTC_STATE", "/var/lib/otc-agents"))
JOB = STATE / "job/job.json"
PROGRESS = JOB.with_name("summary.json")  # a sweep's, in the place of a run's


def read(path):
    with suppress(OSError, ValueError):
        return json.loads(path.read_text())
    return {}


def write(path, content):
    partial = path.with_suffix(".partial")
    with partial.open("w") as file:
        json.dump(content, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def speed(job):
    """Steps a second of late, once the agent learns: the random play before that is faster."""
    if job["kind"] != "run":
        return read(PROGRESS).get("speed")
    with suppress(OSError, ValueError, TypeError):
        table = Path(job["folder"], "logs/train.csv")
        learning = dropwhile(lambda row: not row.get("loss"), csv.DictReader(table.read_text().splitlines()))
        rows = [row for row in learning if row["steps_per_second"]][1:][-10:]  # the first is partly random play
        training = read(Path(job["folder"], "summary.json")).get("status") == "running"
        if rows and training and table.stat().st_mtime > job["submitted"]:
            return sum(float(row["steps_per_second"]) for row in rows) / len(rows)
    return None


def describe():
    if not (job := read(JOB)):
        return ["No run has been launched on this host."]
    steps, target = read(Path(job["folder"], "summary.json")).get("steps", 0), job["steps"]
    how_far = "of the runs that Ray has put here" if job["kind"] == "member" else f"of {target:,}"
    lines = [f"{job['run']}: {job['status']}, at step {steps:,} {how_far}."]
    if job.get("error"):
        lines.append(f"Failure {job['failures']}: {job['error']}")
    if job["status"] != "running" or job["kind"] == "member":
        return lines
    hours = None
    if rate := speed(job):
        hours = max(0, target - steps) / rate / 3600
        lines.append(f"At {rate:,.0f} steps a second, about {hours:.1f} hours are left.")
    if guard := read(STATE / "guard.json"):
        left = max(guard["max_hours"] - guard["launch_seconds"] / 3600, 0.001)
        limit = f"the {left:.1f} hours left of the limit"
        if hours is None:
            lines.append(
                f"Its speed is not known yet. To fit {limit}, it needs {(target - steps) / left / 3600:,.0f}/s."
            )
        elif (need := hours * 1.2) <= left:  # validations and the final evaluation take time too
            lines.append(f"It is likely to fit {limit}.")
        else:
            lines.append(f"It is NOT likely to fit {limit}, and will then save and stop.")
            lines.append(f"To give it time, launch it again with -e otc_max_hours={need + 1:.0f}.")
    return lines


def await_learning(seconds):
    deadline = time.monotonic() + seconds
    while (job := read(JOB))["status"] in ("running", "interrupted") and time.monotonic() < deadline:
        if job["kind"] == "member" or speed(job):
            break
        time.sleep(1)
    return job
