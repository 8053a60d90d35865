import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from google.auth.credentials import AnonymousCredentials
from typer.testing import CliRunner

from otc_agents import Run
from otc_agents.cli import app
from otc_agents.errors import InputError, OtcError
from tests.provisioning.cloud.discovery import Api
from tests.support.toys import TINY_WORDS, otc

ACCOUNT = "me@my-project.iam.gserviceaccount.com"
AWKWARD = """it's "100%" $(HOME) {x}"""


@pytest.fixture(scope="module")
def api():
    return Api("aiplatform")


@pytest.fixture
def jobs(api, monkeypatch):
    """Those that a fake Vertex AI has taken. A request that the discovery document does not allow gets 400."""
    taken = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("content-length", 0))
            body = json.loads(self.rfile.read(size)) if size else None
            try:
                method, place = api.match(self.command, url.path[1:], dict(parse_qsl(url.query)), body)
                assert place == {"projectsId": "my-project", "locationsId": "us-central1"}, "Permission denied"
                if method.endswith("customJobs.create"):
                    taken.append(body | {"name": f"projects/1/locations/us-central1/customJobs/{len(taken) + 70}"})
                status, answer = 200, taken[-1] if body else {"customJobs": taken}
            except Exception as error:
                status, answer = 400, {"error": {"message": str(error)}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_AIPLATFORM", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), None))
        yield taken
        server.shutdown()


def vertex(*words, run="gs://my-bucket/run"):
    return CliRunner().invoke(app, ["vertex", "--project=my-project", f"--run={run}", *words], catch_exceptions=False)


def test_the_request_passes_the_discovery_document_and_is_the_one_that_a_dry_run_prints(jobs, bucket):
    words = ["--machine=n1-standard-8", "--gpu=T4", "--hours=1.5", "--tensorboard=12", f"--service-account={ACCOUNT}"]
    printed = json.loads(
        otc("vertex", "--project=my-project", "--run", bucket.address("run"), *words, "--dry-run").stdout
    )
    assert jobs == [] == bucket.gateway.requests
    assert "/locations/us-central1/training/70?project=my-project" in vertex(*words, run=bucket.address("run")).stdout
    assert jobs[0]["jobSpec"] == printed["jobSpec"]
    (pool,) = printed["jobSpec"].pop("workerPoolSpecs")
    gpu = {"acceleratorType": "NVIDIA_TESLA_T4", "acceleratorCount": 1}
    assert pool["machineSpec"] == {"machineType": "n1-standard-8"} | gpu
    assert printed["jobSpec"] == {
        "scheduling": {"strategy": "SPOT", "timeout": "5400s"},
        "baseOutputDirectory": {"outputUriPrefix": bucket.address("run")},
        "serviceAccount": ACCOUNT,
        "tensorboard": "projects/my-project/locations/us-central1/tensorboards/12",
    }
    with pytest.raises(InputError, match="has a job already"):
        vertex(run=bucket.address("run"))
    with pytest.raises(OtcError, match=r"refused the job \(400\): Permission denied"):
        vertex("--region=us-east1", run=bucket.address("other"))
    assert len(jobs) == 1 and bucket.names("other") == []


@pytest.mark.system
def test_the_requests_command_installs_the_uploaded_package_and_trains(jobs, bucket):
    words, address = ["--machine=e2-standard-4", "--preset=control", *TINY_WORDS], bucket.address(AWKWARD)
    vertex(*words, run=address)
    spec = jobs.pop()["jobSpec"]
    container, base = spec["workerPoolSpecs"][0]["containerSpec"], spec["baseOutputDirectory"]["outputUriPrefix"]
    assert "$(" not in json.dumps(container)  # which the service would expand
    folders = {"AIP_MODEL_DIR": "model", "AIP_CHECKPOINT_DIR": "checkpoints", "AIP_TENSORBOARD_LOG_DIR": "logs"}
    environment = os.environ | {name: f"{base}/{folder}/" for name, folder in folders.items()}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PIP_NO_INDEX": "1"}
    done = subprocess.run(container["command"] + container["args"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    run = Run(address)
    assert (run.summary["status"], run.summary["steps"]) == ("finished", 400) and "Step 400 of 400" in done.stdout
    assert "+h" in run.summary["versions"]["otc-agents"]  # the wheel's, not this checkout's
    assert b"<video" in run.store.read("report.html")
    with pytest.raises(InputError, match="is finished"):
        vertex(*words, run=address)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--image=us-docker.pkg.dev/vertex-ai/training/pytorch-gpu.2-4.py310:latest"], "has Python 3.10"),
        (["--image=pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"], "has torch 2.9"),
        (["--tensorboard=12"], "--service-account"),
        (["--gpu=t4"], "does not go with"),
        (["--gpu=l5"], "Did you mean l4?"),
        (["--hours=nan"], "--hours"),
        (["--region=evil.example/"], "Write it like us-central1"),
        (["--run=runs/mine"], "not a Cloud Storage address"),
        (["--machine=e2-standard-8", "device=cuda"], "has no GPU"),
        (["--preset=tower", "env.build=mine.zip"], "Upload its zip"),
        (["warm_start=runs/first"], "Upload warm_start"),
        (["callbacks=mine:Mine"], "--image"),
        (["env.id=CartPol-v1"], "CartPole"),
        (["--machine=g2-standard-24"], "several GPUs"),
        (["--machine=g2-standard-4", "--preset=tower", "env.build=gs://my-bucket/game.zip"], "more than g2-standard-4"),
        (["stpes=5"], "Did you mean steps?"),
    ],
)
def test_a_job_that_could_not_train_is_refused_before_it_costs_anything(words, message):
    with pytest.raises(InputError) as caught:
        vertex(*words, "--dry-run")
    assert message in str(caught.value)


@pytest.mark.parametrize(("game", "package"), [("CartPole", "gymnasium"), ("ale_py:PongNoFrameskip-v4", "ale-py")])
def test_a_game_may_have_any_name_that_gymnasium_takes(game, package):
    request = json.loads(vertex(f"env.id={game}", "--dry-run").stdout)
    assert request["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]["args"][1] == package


@pytest.mark.parametrize("cores", [1, 64])
def test_the_players_memory_is_that_of_the_job_and_not_of_this_computer(cores, monkeypatch):
    monkeypatch.setattr("otc_agents.settings.schema.cores", lambda: cores)
    words = ["--preset=tower", "env.build=gs://my-bucket/game.zip", "--dry-run"]
    assert vertex(*words).exit_code == 0
    for more in ("replay.capacity=1.2e6", "env.count=32"):
        with pytest.raises(InputError, match="more than g2-standard-8"):
            vertex(*words, more)
