"""The real client against a fake server. Each test runs as a script, where there is only loopback."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import otc_agents
from otc_agents.errors import InputError, OtcError
from otc_agents.runs import wandb_link
from otc_agents.runs.wandb_link import WandbLink, check, fetch_checkpoint
from tests.support.toys import OTC, ROOT, TINY_WORDS, tiny
from tests.support.waiting import is_alive, wait_until
from tests.support.wandb_server import WandbServer

ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
KEY = "a" * 40
SETTINGS = tiny(wandb__project="towers", wandb__id="tall")
SAID = []


def isolated(body):
    """Calls `body(server)` in the namespace. Its messages go to SAID, and the client may print none."""

    def test(tmp_path):
        if not shutil.which("unshare") or subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True).returncode:
            pytest.skip("needs a network namespace")
        variables = {
            name: text
            for name, text in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith(("WANDB_", "NETRC"))
        }
        variables |= {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "WANDB_ERROR_REPORTING": "false"}
        command = [*ONLY_LOOPBACK, sys.executable, "-P", __file__, body.__name__]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        assert "wandb:" not in done.stdout + done.stderr

    test.body = body
    return test


def link(settings=SETTINGS, rows=(), logged_until=0):
    return WandbLink(settings, settings.wandb.id or "own-id", "own-name", Path("client"), list(rows), logged_until)


def losses(*steps, loss=1):
    return [("train", step, {"loss": loss}) for step in steps]


def write(opened, *steps, loss=1):
    for row in losses(*steps, loss=loss):
        opened.write(*row)
    return opened


def finish(opened, failed=False):
    deadline = time.monotonic() + 120
    opened.close(failed, lambda: time.monotonic() > deadline)


def steps(server, run_id="tall"):
    return [row["_step"] for row in server.runs[run_id].history] if run_id in server.runs else []


def test_a_missing_client_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        check(SETTINGS.wandb)


@isolated
def test_the_check_needs_a_key_only_online_and_asks_no_server(server):
    del os.environ["WANDB_API_KEY"]
    with pytest.raises(InputError, match="wandb login"):
        check(SETTINGS.wandb)
    Path(".netrc").write_text(f"machine 127.0.0.1:{server.server_port}\n  login user\n  password {KEY}\n")
    assert check(SETTINGS.wandb) == "project towers, online"
    Path(".netrc").unlink()
    os.environ["WANDB_MODE"] = "offline"
    assert check(SETTINGS.wandb) == "project towers, offline"
    with pytest.raises(InputError, match="needs W&B online"):
        fetch_checkpoint(SETTINGS.wandb, Path("restored"))
    assert server.asked == []


@isolated
def test_everything_at_one_step_arrives_in_one_row(server):
    opened = write(link(tiny(wandb__project="towers", wandb__entity="team")), 10, 20)
    opened.write("evaluation", 20, {"return": 3.5, "floor": float("nan")})
    opened.histogram("actions", 20, np.array([1, 2]), np.array([0, 1, 2]))
    opened.histogram("rewards", 20, np.ones(1025), np.arange(1026))
    opened.histogram("malformed", 20, np.ones(3), np.arange(2))
    opened.video("video", 20, b"GIF89a")
    finish(opened, failed=True)

    run = server.runs["own-id"]
    assert (run.entity, run.project, run.name, run.exit_code) == ("team", "towers", "own-name", 1)
    assert run.config["replay"]["value"]["capacity"] == 1000
    assert run.curve("train/loss") == [(10, 1), (20, 1)]
    row = run.history[-1]
    assert row["evaluation/return"] == 3.5
    assert (row["actions"]["values"], row["actions"]["bins"]) == ([1, 2], [0, 1, 2])
    assert (sum(row["rewards"]["values"]), row["rewards"]["bins"][-1]) == (1025, 1025)
    assert server.files[f"own-id/{row['video']['path']}"] == b"GIF89a"
    assert "own-id/output.log" not in server.files
    assert SAID == []


@isolated
def test_a_resume_sends_only_what_the_server_lacks(server):
    finish(write(link(), 10, 20, 30))
    finish(write(link(rows=losses(10), logged_until=30), 20, 30, 40, loss=2))  # the server is past the checkpoint
    longer = SETTINGS.changed({"steps": 999, "wandb.name": "renamed"})
    finish(write(link(longer, losses(10, 20, 30, 40, 50, loss=3), logged_until=70), 60, loss=4))  # and now behind it

    (run,) = server.runs.values()
    assert run.curve("train/loss") == [(10, 1), (20, 1), (30, 1), (40, 2), (50, 3), (60, 4)]
    assert (run.config["steps"]["value"], run.name, run.exit_code, SAID) == (999, "renamed", 0, [])


@isolated
def test_offline_attempts_sync_into_one_curve(server):
    os.environ["WANDB_MODE"] = "offline"
    finish(write(link(), 10, 20, 30))
    opened = write(link(rows=losses(10), logged_until=30), 20, 30, 40, loss=2)
    for step in (30, 40):
        opened.checkpoint({"state": b"%d" % step}, {"steps": step})
    finish(opened)
    assert (server.asked, SAID) == ([], [])

    del os.environ["WANDB_MODE"]
    attempts = sorted(Path("client/offline/wandb").glob("offline-run-*"))
    subprocess.run([sys.executable, "-P", "-m", "wandb", "sync", *attempts], check=True, capture_output=True)
    assert server.runs["tall"].curve("train/loss") == [(10, 1), (20, 1), (30, 1), (40, 2)]
    assert [server.contents(each) for each in server.versions("checkpoint-tall")] == [{"state": b"40"}]


@isolated
def test_the_latest_checkpoint_comes_back_and_leaves_no_copies(server):
    assert not fetch_checkpoint(SETTINGS.wandb, Path("restored"))  # no such project
    opened = link()
    opened.checkpoint({"state": b"older weights"}, {"steps": 10})
    wait_until(lambda: server.versions("checkpoint-tall"))
    files = {"config.yaml": b"steps: 400", "checkpoints/state": b"newer weights"}
    opened.checkpoint(files, {"steps": 20, "seconds": 1.5})
    finish(opened)

    metadata = [each.metadata for each in server.versions("checkpoint-tall")]
    assert metadata == [{"steps": 10}, {"steps": 20, "seconds": 1.5}]
    assert not fetch_checkpoint(SETTINGS.changed({"wandb.id": "other"}).wandb, Path("restored"))
    assert fetch_checkpoint(SETTINGS.wandb, Path("restored"))
    assert {name: Path("restored", name).read_bytes() for name in files} == files
    copies = [path for path in Path().rglob("*") if path.is_file() and path.read_bytes().endswith(b"er weights")]
    assert copies == [Path("restored/checkpoints/state")]


@isolated
def test_an_outage_is_not_taken_for_no_checkpoint(server):
    wandb_link.ANSWER_SECONDS = 2
    for server.outage, server.struck in [(401, ""), (404, "Membership"), (503, "Membership"), ("stall", "Membership")]:
        with pytest.raises(OtcError, match=r"Could not restore tall .* try again"):
            fetch_checkpoint(SETTINGS.wandb, Path("restored"))


@pytest.mark.system
@isolated
def test_outages_are_told_once_and_caught_up(server):
    wandb_link.ANSWER_SECONDS, server.outage = 2, 503
    opened = write(link(), 10, 20)
    for step in (10, 20):
        opened.checkpoint({"state": b"%d" % step}, {"steps": step})
    for step in range(21, 31):
        opened.video("video", step, b"GIF89a%d" % step)
    wait_until(lambda: SAID)
    server.outage = None
    wait_until(lambda: server.versions("checkpoint-tall") and 29 in steps(server))

    clients, server.outage = psutil.Process().children(), 503
    write(opened, 40, 50)
    wait_until(lambda: not any(map(is_alive, clients)))
    server.outage = None
    finish(opened)

    assert steps(server) == [10, 20, *range(23, 31), 40, 50]  # only the newest videos wait
    assert [each.metadata for each in server.versions("checkpoint-tall")] == [{"steps": 20}]
    assert len(SAID) == 1 and "Training carries on" in SAID[0]


@isolated
def test_a_refused_checkpoint_does_not_hold_up_the_metrics(server):
    server.outage, server.struck = 403, "CreateArtifact"
    opened = write(link(), 10)
    opened.checkpoint({"state": b"10"}, {"steps": 10})
    finish(opened)
    assert (steps(server), SAID[-1]) == ([10], "The last checkpoint was not sent to W&B.")


@pytest.mark.system
@isolated
def test_giving_up_on_a_stalled_server_leaves_nothing_running(server):
    server.outage = "stall"
    for server.struck in ("Viewer", "UpsertBucket", "CreateArtifact", "file_stream"):
        server.refused = 0
        opened = write(link(), 10)
        opened.checkpoint({"state": b"10"}, {"steps": 10})
        started = set()

        def give_up(started=started):
            stalled = server.refused > 0
            started.update(psutil.Process().children(recursive=True))
            return stalled

        opened.close(False, give_up)
        wait_until(lambda started=started: not any(map(is_alive, started)))
        wait_until(lambda: "wandb" not in [thread.name for thread in threading.enumerate()])
        assert len(SAID) == 1 and "not sent" in SAID.pop()
    assert "wandb" not in sys.modules  # so it has no exit hook here


@pytest.mark.system
@isolated
def test_the_client_dies_with_a_killed_trainer(server):
    server.outage, server.struck = "stall", "UpsertBucket"
    script = "from tests.runs.test_wandb import link; link(); input()"
    with psutil.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as trainer:
        wait_until(lambda: server.refused)
        started = trainer.children(recursive=True)
        trainer.kill()
    assert started
    wait_until(lambda: not any(map(is_alive, started)))


@pytest.mark.system
@isolated
def test_a_signal_to_every_process_loses_nothing(server):
    """That is how systemd stops a service."""
    opened = write(link(), 10, 20)
    wait_until(lambda: steps(server))
    for process in psutil.Process().children(recursive=True):
        process.send_signal(signal.SIGTERM)
    finish(write(opened, 30))
    assert steps(server) == [10, 20, 30]


@pytest.mark.system
@isolated
def test_the_users_own_run_is_left_alone(server):
    os.environ["WANDB_SILENT"] = "true"
    import wandb

    with wandb.init(project="theirs", id="theirs", settings={"x_disable_machine_info": True}) as theirs:
        theirs.log({"score": 1})
        finish(write(link(), 10))
        assert wandb.run is theirs
        theirs.log({"score": 2})
    assert (server.runs["theirs"].curve("score"), steps(server)) == ([(0, 1), (1, 2)], [10])


def train_until(last, preset="control", **changes):
    with otc_agents.Trainer(tiny(preset, steps=last, wandb__project="towers", **changes), "run") as trainer:
        return trainer.steps, trainer.train()


def assert_same_curves(run, stored):
    for key, table in [("train/seconds", run.training), ("evaluation/seconds", run.validation)]:
        assert [step for step, _ in stored.curve(key)] == table["step"].tolist()


@pytest.mark.system
@isolated
def test_a_resumed_training_is_the_same_run(server):
    for last in (200, 400):
        _, run = train_until(last, "quick")

    ((run_id, stored),) = server.runs.items()
    assert (run_id, stored.name, stored.exit_code, SAID) == (run.summary["id"], "run", 0, [])
    assert stored.config["steps"]["value"] == 400
    assert_same_curves(run, stored)
    assert stored.curve("train/loss") and stored.curve("train/actions")
    videos = dict(stored.curve("evaluation/video"))
    assert list(videos) == [200, 400]
    assert server.files[f"{run_id}/{videos[400]['path']}"].startswith(b"GIF")
    artifacts = server.versions(f"checkpoint-{run_id}")
    assert [each.metadata["steps"] for each in artifacts] == [200, 400]
    assert any(Path("run/checkpoints/replay").iterdir())
    assert not any("replay" in name for each in artifacts for name in server.contents(each))


@pytest.mark.system
@isolated
def test_training_on_a_wiped_folder_carries_on_from_the_artifact(server):
    starts = []
    for last in (200, 400):
        shutil.rmtree("run", ignore_errors=True)
        start, run = train_until(last, wandb__id="tall", wandb__restore=True)
        starts.append(start)

    assert (starts, run.summary["status"], list(server.runs)) == ([0, 200], "finished", ["tall"])
    assert_same_curves(run, server.runs["tall"])
    first, second = (each.metadata["updates"] for each in server.versions("checkpoint-tall"))
    assert 0 < first < second


@pytest.mark.system
@isolated
def test_training_finishes_without_the_server_and_a_resume_catches_up(server):
    from otc_agents.training.saving import Saving

    server.outage, Saving.PATIENCE_SECONDS = 503, 3
    _, run = train_until(200)
    assert (run.summary["status"], server.runs) == ("finished", {})
    assert "not sent" in SAID[-1]

    server.outage, Saving.PATIENCE_SECONDS = None, 120
    _, run = train_until(400)
    assert_same_curves(run, server.runs[run.summary["id"]])


@pytest.mark.system
@isolated
def test_sigterm_ends_the_command_while_the_server_stalls(server):
    server.outage, server.struck = "stall", "file_stream|CreateArtifact"
    command = [OTC, "train", "--preset", "control", "--run", "run", *TINY_WORDS, "steps=1e9", "wandb.project=towers"]
    with psutil.Popen([*command, "checkpoint.every_seconds=1"], stderr=subprocess.PIPE, text=True) as trainer:
        try:
            wait_until(lambda: server.refused and any(Path("run/checkpoints").glob("step-*")), 240)
            started = trainer.children(recursive=True)
        finally:
            trainer.terminate()
        assert "not sent to W&B" in trainer.communicate()[1]
    assert (trainer.returncode, otc_agents.Run("run").summary["status"]) == (143, "interrupted")
    wait_until(lambda: not any(map(is_alive, started)))


if __name__ == "__main__":
    fake = WandbServer()
    os.environ.update(WANDB_BASE_URL=fake.url, WANDB_API_KEY=KEY, WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL="0.1")
    wandb_link.ROUND_SECONDS, wandb_link.say = 0.2, SAID.append
    globals()[sys.argv[1]].body(fake)
