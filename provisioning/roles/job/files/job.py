"""The host's one job: a run, a sweep, or a share of another host's sweep.

job.py plan      JSON on stdin: says what a request means, or refuses it
job.py submit    JSON on stdin: makes a plan the job
job.py run       what the service runs
job.py watch N   waits up to N seconds to see the run learn
job.py status
"""

import json
import sys
import time
from pathlib import Path

from job_state import JOB, PROGRESS, await_learning, describe, read, write

from otc_agents.errors import OtcError
from otc_agents.launch.job import overrides_for_host
from otc_agents.runs.writer import RunWriter
from otc_agents.settings import Settings
from otc_agents.stores import open_store


def plan():
    given = {name: value for name, value in json.load(sys.stdin).items() if value not in (None, "")}
    try:
        new, writers = plan_sweep(given) if "sweep" in given else plan_run(given)
        for writer in writers if new["kind"] != "member" else ():
            _ = writer.stored  # refuses changed settings now, before a healthy run is stopped for them
    except OtcError as error:
        sys.exit(str(error))
    new |= {
        "steps": sum(writer.settings.steps for writer in writers),
        "draws_on_gpu": given["gpu"] and any(writer.settings.env.id == "ObstacleTower-v0" for writer in writers),
        **{name: given.get(name) for name in ("tries", "pause_seconds", "linger_seconds")},
    }
    old = read(JOB)
    running = old.get("status") == "running"
    if running and old["run"] != new["run"] and not given["replace"]:
        sys.exit(f"{old['run']} is still training. Wait, or save and stop it with -e otc_replace=true.")
    print(json.dumps({"job": new, "under_way": running and new.items() <= old.items()}))


def plan_run(given):
    overrides = Settings.layered(
        given.get("preset"), None, given.get("overrides"), steps=given.get("steps"), seed=given.get("seed")
    )
    overrides["seed"] = Settings.load(overrides=overrides).seed + given["index"]
    overrides, settings = for_this_host(overrides, given)
    run = str(given.get("run", settings.run_name())).rstrip("/")
    if "run" in given and given["index"]:
        run += f"-{given['index']}"
    writer = RunWriter(run := placed(run, given), settings)
    return {"kind": "run", "run": run, "overrides": overrides, "folder": str(writer.folder.path)}, [writer]


def plan_sweep(given):
    options, runs = given["sweep"]["options"], given["sweep"]["runs"]
    root = placed(options["root"].rstrip("/").removeprefix("runs/"), given)
    if given["hosts"] > 1 and "ray" not in given:
        sys.exit("These hosts are not a cluster, so each would run the whole sweep. Join them, or name one.")
    if "ray" in given and not given["has_leader"]:
        sys.exit("A cluster's sweep is led by its first host, which is not in this launch. Leave out otc_vm.")
    top, chosen = open_store(root), {name: for_this_host(overrides, given) for name, overrides in runs.items()}
    job = {
        "kind": "sweep" if given["leads"] or "ray" not in given else "member",
        "run": root,
        "folder": str(PROGRESS.parent),
    }
    job |= {
        "options": options | {"root": root},
        "runs": {name: chosen[name][0] for name in runs},
        "ray": given.get("ray"),
    }
    return job, [RunWriter(top.under(name), settings) for name, (_, settings) in chosen.items()]


def for_this_host(overrides, given):
    settings = Settings.load(overrides=overrides)
    return overrides_for_host(settings, overrides, given["gpu"]), settings


def placed(name, given):
    if "://" in name or name.startswith("/"):
        return name
    return f"gs://{given['bucket']}/runs/{name}" if "bucket" in given else str(Path.home() / "runs" / name)


def submit():
    PROGRESS.unlink(missing_ok=True)
    start = {"id": time.strftime("%Y%m%d-%H%M%S"), "status": "running", "failures": 0, "submitted": time.time()}
    write(JOB, json.load(sys.stdin) | start)


def run():
    from job_runner import Runner

    Runner().run()


def watch(seconds):
    job = await_learning(float(seconds))
    status()
    sys.exit(job["status"] == "failed")


def status():
    print(*describe(), sep="\n")


if __name__ == "__main__":
    {"plan": plan, "submit": submit, "run": run, "watch": watch, "status": status}[sys.argv[1]](*sys.argv[2:])
