"""The roles' own programs, outside a guest: the checks, the wheel, the job and the display's settings."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from otc_agents import Trainer
from otc_agents.envs.games import PLAYER_LIBRARIES
from tests.provisioning.guest.machine import PROVISIONING, playbook, run
from tests.support.namespace import isolated
from tests.support.toys import ROOT, TINY, tiny
from tests.support.waiting import wait_until

ROLES = PROVISIONING / "roles"
AWKWARD = """it's "100%" %h $HOME {x}"""
USUAL = {"index": 0, "hosts": 1, "leads": True, "has_leader": True, "gpu": False}
USUAL |= {"replace": False, "tries": 2, "pause_seconds": 0}


def call(script, *words, given=None, **variables):
    command = [sys.executable, ROLES / script, *words]
    text = json.dumps(given or {})
    return subprocess.run(command, input=text, env=os.environ | variables, capture_output=True, text=True, timeout=600)


def check(**given):
    given = {"cwd": str(Path.cwd()), "max_hours": 24, "idle_minutes": 30} | given
    done = call("kit/files/local.py", "check", given=given, PATH="")  # no gcloud, so the emulator is asked
    assert "Traceback" not in done.stderr and bool(done.returncode) == bool(done.stderr)
    return done.stderr


def make_zip(name, player="obstacletower.x86_64"):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr(f"ObstacleTower/{player}", "")
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def fake_program(name, output):
    """Returns a PATH that has it."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\nprintf '{output}'\n")
    Path("bin", name).chmod(0o755)
    return f"{Path('bin').absolute()}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_hours": "1 day"}, "otc_max_hours is '1 day'"),
        ({"idle_minutes": 0}, "otc_idle_minutes is 0"),
        ({"preset": "towr"}, "Did you mean tower?"),
        ({"overrides": "agent.gama=0.9"}, "agent.gamma"),
        ({"run": "gs://theirs/run", "bucket": "ours"}, "may use only gs://ours"),
        ({"run": "gs://ours"}, "Write it like"),
        ({"sweep": "missing.yaml"}, "missing.yaml"),
        ({"sweep": "far.yaml", "bucket": "ours"}, "may use only gs://ours"),
        ({"sweep": "far.yaml", "steps": 5}, "put it in the sweep's file"),
        ({"build": "missing.zip"}, "is not a zip"),
        ({"build": "windows.zip"}, "the build for Linux"),
        ({"build": "linux.zip", "build_sha256": "0" * 64}, "has the SHA-256"),
    ],
)
def test_the_check_names_the_remedy(given, message):
    Path("far.yaml").write_text("root: gs://theirs/far")
    make_zip("linux.zip")
    make_zip("windows.zip", "obstacletower.exe")
    assert message in check(**given)


def test_the_check_asks_whether_an_address_has_the_build(bucket):
    make_zip("there.zip")
    bucket.bucket.blob("there.zip").upload_from_filename("there.zip")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for place in (f"gs://{bucket.name}", f"http://127.0.0.1:{server.server_port}"):
            assert check(build=f"{place}/there.zip") == ""
            assert "Check the address" in check(build=f"{place}/gone.zip")
        server.shutdown()


def test_the_check_gets_its_variables_as_text():
    tasks = [{"ansible.builtin.include_role": {"name": "kit", "tasks_from": "check"}}]
    Path("plays").mkdir()
    Path("plays/check.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    given = {"otc_build": f"{AWKWARD}.zip", "otc_build_sha256": make_zip(f"{AWKWARD}.zip"), "otc_run": AWKWARD}
    status, output = playbook("plays/check.yml", ",", **given)
    assert status == 0, output
    status, output = playbook("plays/check.yml", ",", **given, otc_steps="many")
    assert status != 0 and "steps" in output and "many" in output


def test_the_wheel_is_this_very_kit_from_a_checkout_or_an_installed_package():
    def pack(home, **variables):
        done = call(Path(home, "provisioning/roles/kit/files/local.py").absolute(), "pack", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    for name in ("otc_agents", "notebooks", "provisioning", "sweeps"):
        shutil.copytree(ROOT / name, f"checkout/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, "checkout")
    before = pack("checkout")
    assert pack("checkout") == before and before["version"].startswith(version("otc-agents") + "+")
    for name in ("train", "6-gpu-vm"):
        notebook = json.loads((path := Path(f"checkout/notebooks/{name}.ipynb")).read_text())
        notebook["cells"][1] |= {"outputs": [{"text": "token=secret"}], "execution_count": 1}
        path.write_text(json.dumps(notebook))
    assert pack("checkout") == before
    assert b"token=secret" not in zipfile.ZipFile(before["wheel"]).read("otc_agents/kit/notebooks/6-gpu-vm.ipynb")
    Path("checkout/otc_agents/mine.py").write_text("edited = True\n")
    edited = pack("checkout")
    assert edited["version"] != before["version"]

    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target=site", edited["wheel"])
    shutil.copytree(PROVISIONING, "copied/provisioning")
    installed = pack("copied", PYTHONPATH=str(Path("site").absolute()))
    assert installed["constraints"] == edited["constraints"] and "\ntorch==" in edited["constraints"]
    with zipfile.ZipFile(installed["wheel"]) as wheel:
        assert {"otc_agents/mine.py", "otc_agents/kit/notebooks/train.ipynb"} <= set(wheel.namelist())
        assert "otc_agents/kit/sweeps/first.yaml" in wheel.namelist()
        assert b"Requires-Dist: torch" in wheel.read(f"otc_agents-{installed['version']}.dist-info/METADATA")


def test_the_bus_id_is_decimal_and_in_xorgs_order():
    path = fake_program("nvidia-smi", r"00000001:AF:1E.0\n00000000:00:04.0\n")
    assert call("display/files/display.py", "gpu", ".", PATH=path).returncode == 0
    assert 'BusID "PCI:175@1:30:0"' in Path("xorg.conf").read_text()
    done = call("display/files/display.py", "gpu", ".", PATH=fake_program("nvidia-smi", "No devices were found"))
    assert done.returncode == 1 and "finds no GPU" in done.stderr


def job(*words, given=None, **variables):
    Path("state/job").mkdir(parents=True, exist_ok=True)
    variables |= {"HOME": str(Path.cwd()), "OTC_STATE": str(Path("state").absolute())}
    return call("job/files/job.py", *words, given=given, **variables)


def plan(**given):
    done = job("plan", given=USUAL | given)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def launch(path=None, **given):
    job("submit", given=plan(**given)["job"])
    done = job("run", PATH=path or os.environ["PATH"])
    assert done.returncode == 0, done.stderr
    return json.loads(Path("state/job/job.json").read_text())


def test_each_host_has_a_run_and_a_seed_of_its_own(bucket):
    planned = plan(index=2, seed="5", run="mine", bucket=bucket.name)["job"]
    assert (planned["run"], planned["overrides"]["seed"]) == (bucket.address("runs/mine-2"), 7)


def test_the_same_launch_leaves_a_run_alone_and_another_must_ask_to_replace_it():
    job("submit", given=plan(run="first")["job"])
    assert plan(run="first")["under_way"]
    assert not plan(run="first", steps=10**9)["under_way"]
    assert not plan(run="second", replace=True)["under_way"]


def test_a_relaunch_with_other_settings_is_refused_before_the_run_is_stopped():
    Trainer(tiny(), "runs/first").train(4)
    done = job("plan", given=USUAL | {"run": "first"})
    assert done.returncode == 1 and "other settings" in done.stderr


@pytest.mark.system
def test_a_run_that_keeps_failing_is_given_up():
    overrides = TINY | {"env.id": "tests.support.toys:Spoiling-v0"}
    Path("tests").symlink_to(ROOT / "tests")
    ended = launch(preset="control", run=AWKWARD, overrides=overrides)
    assert (ended["status"], ended["starts"]) == ("failed", 2) and "Diverged" in ended["error"]
    assert "Diverged" in Path("runs", AWKWARD, "report.html").read_text()
    assert job("run").stdout == ""  # as after a reboot
    watched = job("watch", "600")
    assert watched.returncode == 1 and "Diverged" in watched.stdout


def read_sweep(**parts):
    Path("mine.yaml").write_text(json.dumps(parts))
    given = {"cwd": str(Path.cwd()), "max_hours": 24, "idle_minutes": 30, "sweep": "mine.yaml"}
    return json.loads(call("kit/files/local.py", "check", given=given).stdout)


def test_a_host_runs_a_sweep_into_its_bucket_and_shows_the_guard_its_progress(bucket):
    ended = launch(sweep=read_sweep(base=TINY | {"preset": "control"}), bucket=bucket.name)
    assert ended["status"] == "finished" and "report.html" in bucket.names("runs/mine/seed=0")
    assert json.loads(Path(ended["folder"], "summary.json").read_text())["steps"] == 400
    assert "runs/mine: finished, at step 400 of 400" in job("status").stdout


def test_only_the_first_host_of_a_cluster_leads_a_sweep_and_hosts_of_none_are_refused(bucket):
    given = {"sweep": read_sweep(seeds=2), "bucket": bucket.name, "hosts": 2, "gpu": True}
    first, second = (plan(**given, ray="auto", leads=leads)["job"] for leads in (True, False))
    assert (first["kind"], second["kind"], first["runs"]["seed=1"]) == (
        "sweep",
        "member",
        {"seed": 1, "device": "cuda"},
    )
    assert "not a cluster" in job("plan", given=USUAL | given).stderr
    assert "Leave out otc_vm" in job("plan", given=USUAL | given | {"ray": "auto", "has_leader": False}).stderr


def test_another_host_shows_the_guard_its_runs_and_is_done_once_ray_gives_it_none():
    given = {"sweep": read_sweep(seeds=2), "hosts": 2, "ray": "auto", "leads": False, "linger_seconds": 1}
    job("submit", given=plan(**given)["job"])
    Path("cache/otc-agents/runs/copy").mkdir(parents=True)
    Path("cache/otc-agents/runs/copy/summary.json").write_text('{"steps": 70}')
    a_run = "sh -c 'until [ -e state/job/summary.json ]; do sleep 0.1; done' otc_agents.launch.job"
    both = isolated("sh", "-c", f'{a_run} & "$0" "$1" run', sys.executable, ROLES / "job/files/job.py")
    run(*both, env=os.environ | {"OTC_STATE": str(Path("state").absolute())})  # where it sees no other test's runs
    assert "finished, at step 70 of the runs that Ray has put here" in job("status").stdout


def test_ray_stops_only_once_its_kernels_have_saved_and_ended():
    kernel = "trap 'touch saved; trap - TERM' TERM; touch ready; while :; do sleep 0.1; done"
    with subprocess.Popen(["sh", "-c", 'sh -c "$0" otc_agents.launch.kernel; true', kernel]) as ray:
        wait_until(Path("ready").exists)
        assert call("cluster/files/node.py", "leave", str(ray.pid)).returncode == 0
        assert Path("saved").exists() and ray.wait(60) == 0


def test_a_gpu_host_neither_trains_nor_draws_on_the_cpu():
    assert plan(gpu=True)["job"]["overrides"]["device"] == "cuda"
    assert plan(gpu=True, overrides="device=cpu")["job"]["overrides"]["device"] == "cpu"
    ended = launch(fake_program("glxinfo", "OpenGL vendor string: Mesa"), gpu=True, preset="tower")
    assert ended["status"] == "failed" and "not drawn by the NVIDIA card" in ended["error"]


def test_a_run_that_is_too_long_for_the_limit_says_so():
    job("submit", given=plan(run="long", steps=3_600_000)["job"])
    Path("state/guard.json").write_text(json.dumps({"max_hours": 24, "launch_seconds": 4 * 3600}))
    assert "it needs 50/s" in job("status").stdout
    Path("runs/long/logs").mkdir(parents=True)
    Path("runs/long/summary.json").write_text(json.dumps({"status": "running", "steps": 0}))
    Path("runs/long/logs/train.csv").write_text(until_learning := "steps_per_second,loss\n99,\n,0.5\n80,\n")
    assert "not known yet" in job("status").stdout
    Path("runs/long/logs/train.csv").write_text(until_learning + "10,\n")
    said = job("status").stdout
    assert "NOT likely to fit the 20.0 hours" in said and "otc_max_hours=121" in said


def test_a_host_gets_every_library_that_the_player_loads():
    defaults = yaml.safe_load((PROVISIONING / "roles/display/defaults/main.yml").read_text())
    assert set(PLAYER_LIBRARIES.split()) <= set(defaults["display_packages"])
