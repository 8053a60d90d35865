import shutil
from pathlib import Path

import numpy as np
import pytest

import otc_agents
from otc_agents import Run, Trainer
from otc_agents.errors import InputError, OtcError
from otc_agents.stores import Bucket
from tests.support.toys import At, otc, tiny
from tests.support.waiting import wait_until


def test_the_bucket_ends_up_equal_to_the_working_copy_and_keeps_what_is_not_ours(bucket):
    bucket.bucket.blob("run/out.ipynb").upload_from_string("{}")
    bucket.bucket.blob("run-2/summary.json").upload_from_string("{}")
    trainer = Trainer(tiny(replay__capacity=100), bucket.address("run/"))
    for _ in range(6):
        trainer.train(60)
    local = trainer.writer.folder
    names = [name for name in local.files() if not name.startswith(".")]
    assert bucket.names("run") == sorted([*names, "out.ipynb"]) and bucket.names("run-2") == ["summary.json"]
    for name in set(names) - {"summary.json"}:
        assert bucket.bucket.blob(f"run/{name}").download_as_bytes() == local.read(name)
    assert trainer.writer.summary.items() <= Run(bucket.address("run")).summary.items()
    parts = [name for name in bucket.gateway.names("POST") if name.endswith(".zst")]
    assert len(parts) == len(set(parts))


def test_a_run_moves_between_machines_and_a_stale_working_copy_gives_way(bucket, on_machine):
    address, weights = bucket.address("a/run"), None
    for turn, machine in enumerate(["laptop", "vm", "laptop"]):
        on_machine(machine)
        with Trainer(tiny(), address) as trainer:
            assert trainer.steps == 120 * turn
            np.testing.assert_equal(trainer.agent.weights(), weights or trainer.agent.weights())
            trainer.train(120)
            weights = trainer.agent.weights()
    assert Run(address).training["step"].tolist() == [120, 240, 360]


def test_a_damaged_working_copy_is_mended_from_the_bucket_and_not_the_reverse(bucket):
    trainer = Trainer(tiny(), bucket.address("run"))
    trainer.train()
    bucket.bucket.blob("run/model/exported.onnx").upload_from_string("mine")
    before = Bucket(bucket.address("run")).files()
    shutil.rmtree(trainer.writer.folder.path / "model")
    next(trainer.writer.folder.path.glob("checkpoints/state-*")).write_bytes(b"")
    again = Trainer(tiny(), bucket.address("run"))
    np.testing.assert_equal(again.agent.weights(), trainer.agent.weights())
    again.train()
    assert Bucket(bucket.address("run")).files() == before


def test_a_run_deleted_from_the_bucket_starts_afresh(bucket):
    Trainer(tiny(), bucket.address("run")).train()
    for blob in list(bucket.bucket.list_blobs()):
        blob.delete()
    assert Trainer(tiny(seed=1), bucket.address("run")).steps == 0


def test_the_wrong_place_is_refused_at_the_start(bucket):
    with pytest.raises(InputError, match="no such bucket"):
        Trainer(tiny(), "gs://missing/run")
    bucket.bucket.blob("photos/cat.jpg").upload_from_string("")
    with pytest.raises(InputError, match=r"cat\.jpg"):
        Trainer(tiny(), bucket.address("photos"))
    Trainer(tiny(), bucket.address("run")).train(40)
    with pytest.raises(InputError, match="seed: 0 there, 1 now"):
        Trainer(tiny(seed=1), bucket.address("run"))


def test_a_bucket_that_cannot_be_read_is_an_error_and_not_a_fresh_run(monkeypatch):
    monkeypatch.setattr(Bucket, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(OtcError, match="did not answer"):
        Trainer(tiny(), "gs://test-bucket/run")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("status", "remedy"), [(401, "gcloud auth application-default login"), (403, "objectUser")])
def test_bad_credentials_fail_at_the_first_request_with_the_remedy(bucket, status, remedy):
    bucket.gateway.refusal = status
    done = otc("train", "--run", bucket.address("run"))
    assert done.returncode == 2 and remedy in done.stderr and len(bucket.gateway.requests) <= 3


def test_logs_and_checkpoints_arrive_during_training_and_catch_up_after_an_outage(bucket, hurried, capsys):
    run = Run(bucket.address("run"))

    def outage(_):
        bucket.gateway.refusal = 503

    def recovery(trainer):
        wait_until(lambda: trainer.writer.sync.error)
        trainer.writer.checkpoints.wait()
        bucket.gateway.refusal = None
        wait_until(lambda: run.summary.get("checkpoint_step") == trainer.writer.checkpoints.step > 40)
        wait_until(lambda: run.training["step"].max() == 196)
        assert run.summary["status"] == "running"

    settings = tiny(checkpoint__every_seconds=1e-9, log__every_seconds=1e-9)
    Trainer(settings, run.address, [At(40, outage), At(200, recovery)]).train()
    assert run.summary["status"] == "finished" and "Syncing is behind" in capsys.readouterr().err


def test_a_bucket_that_takes_logs_and_no_checkpoint_is_reported_once(bucket, hurried, capsys):
    gateway = bucket.gateway

    def refusals():
        return sum(status == 400 for *_, status in gateway.requests)

    def recovery(_):
        wait_until(lambda: refusals() > 20)  # several rounds of the logs
        gateway.refusal = None

    gateway.refusal, gateway.refuses = 400, lambda name: "/model/" in name
    run = Trainer(tiny(checkpoint__every_seconds=1e-9), bucket.address("run"), [At(200, recovery)]).train()
    assert run.summary["status"] == "finished" and capsys.readouterr().err.count("Syncing is behind") == 1


def test_a_gpu_that_fails_leaves_the_last_checkpoint_and_the_cause_in_the_bucket(bucket, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: unspecified launch failure")

    def break_the_gpu(trainer):
        monkeypatch.setattr(trainer.agent, "weights", fail)
        fail()

    with pytest.raises(RuntimeError, match="CUDA error"):
        Trainer(tiny(checkpoint__every_seconds=1e-9), bucket.address("run"), [At(200, break_the_gpu)]).train()
    summary = Run(bucket.address("run")).summary
    assert (summary["status"], summary["error"]) == ("failed", "RuntimeError: CUDA error: unspecified launch failure")
    assert 0 < summary["checkpoint_step"] < 200


def test_a_slow_checkpoint_is_finished_though_newer_ones_come_and_holds_up_no_log(bucket, hurried):
    run, gateway = Run(bucket.address("run")), bucket.gateway
    gateway.hold = lambda method, name: method == "POST" and "/state-" in name

    def later(trainer):
        wait_until(lambda: "run/logs/train.csv" in gateway.names("POST") and run.training["step"].max() == 296)
        assert "checkpoint_step" not in run.summary
        gateway.hold = lambda *_: False

    settings = tiny(replay__capacity=100, checkpoint__every_seconds=1e-9, log__every_seconds=1e-9)
    Trainer(settings, run.address, [At(40, lambda _: wait_until(lambda: gateway.held)), At(300, later)]).train()
    assert min(name for name in gateway.names("POST") if "/step-" in name) <= "run/checkpoints/step-000000000040.json"


def test_an_outage_at_the_end_is_an_error_and_the_same_command_uploads_later(bucket, hurried):
    with pytest.raises(OtcError, match="safe in"):
        Trainer(tiny(), bucket.address("run"), [At(4, lambda _: setattr(bucket.gateway, "refusal", 403))]).train()
    bucket.gateway.refusal = None
    assert "checkpoint_step" not in Run(bucket.address("run")).summary
    again = Trainer(tiny(), bucket.address("run"))
    assert again.steps == 400
    assert again.train().summary["status"] == "finished" and Run(bucket.address("run")).model().step == 400


def test_reading_a_finished_run_or_training_it_again_moves_no_checkpoint(bucket, on_machine):
    Trainer(tiny(), bucket.address("run")).train()
    on_machine("another")
    bucket.gateway.requests.clear()
    run = Trainer(tiny(), bucket.address("run")).train()
    assert len(otc_agents.evaluate(run).episodes) == 3 and len(run.training) and run.settings == tiny()
    assert otc_agents.evaluate(bucket.address("run/model/final.safetensors")).step == 400
    assert not [each for each in bucket.gateway.requests if "checkpoints" in each[1] or each[0] == "POST"]


@pytest.mark.parametrize("places", [("job/checkpoints", "job/model", "job/logs"), ("c", "models/one", "board")])
def test_on_vertex_ai_each_output_goes_to_its_address_and_a_restarted_job_resumes(
    places, bucket, on_machine, monkeypatch
):
    for kind, place in zip(("CHECKPOINT", "MODEL", "TENSORBOARD_LOG"), places, strict=True):
        monkeypatch.setenv(f"AIP_{kind}_DIR", bucket.address(place) + "/")
    bucket.bucket.blob("job/package.tar.gz").upload_from_string("")
    Trainer(tiny()).train(200)
    checkpoints, models, logs = map(bucket.names, places)
    assert any(name.endswith("step-000000000200.json") for name in checkpoints)
    assert models == ["best.safetensors", "final.safetensors"] and logs[1].startswith("events.out.tfevents.")
    on_machine("restarted")
    with Trainer(tiny()) as trainer:
        assert trainer.steps == 200 and trainer.train().training["step"].tolist() == [200, 400]
    assert trainer.evaluate().step and Trainer(tiny(), "named").steps == 0 and not Path("runs").exists()


def test_files_too_large_for_one_request_are_replaced_too(bucket, on_machine):
    trainer = Trainer(tiny(agent__hidden_units=1100), bucket.address("run"))
    trainer.train(8)
    trainer.train(8)
    assert bucket.gateway.names("PUT").count("run/model/final.safetensors") == 2
    on_machine("another")
    assert Trainer(trainer.settings, bucket.address("run")).steps == 16


@pytest.mark.parametrize("harm", ["delete", "overwrite"])
def test_a_bucket_whose_checkpoints_are_harmed_is_mended_from_the_working_copy(bucket, on_machine, harm):
    Trainer(tiny(), bucket.address("run")).train(200)
    for blob in list(bucket.bucket.list_blobs(prefix="run/checkpoints/")):
        blob.delete() if harm == "delete" else blob.upload_from_string("spoilt")
    Trainer(tiny(steps=200), bucket.address("run")).train()
    on_machine("another")
    assert Trainer(tiny(), bucket.address("run")).steps == 200


def test_a_trainer_that_has_fallen_behind_does_not_touch_the_working_copy(bucket):
    Trainer(tiny(), bucket.address("run")).train()
    stale = Trainer(tiny(), bucket.address("run"))
    Trainer(tiny(steps=440), bucket.address("run")).train()
    with pytest.raises(InputError, match="new Trainer"):
        stale.train(8)
    assert stale.writer.folder.files("checkpoints/step-000000000440.json")
