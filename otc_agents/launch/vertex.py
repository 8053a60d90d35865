"""Submits one run as a Vertex AI custom job."""

import hashlib
import importlib.metadata
import json
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import gymnasium
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from otc_agents.envs.games import PLAYER_LIBRARIES
from otc_agents.errors import InputError, OtcError
from otc_agents.launch import kit
from otc_agents.launch.job import Job, overrides_for_host
from otc_agents.launch.plan import is_done
from otc_agents.runs.writer import RunWriter
from otc_agents.settings import Settings
from otc_agents.settings.schema import EnvSettings
from otc_agents.settings.sources import nearest, read_preset
from otc_agents.settings.tower import OBSTACLE_TOWER, TOWERS
from otc_agents.stores import split_address

# Python 3.12. Google's own training images stop at Python 3.10, and CUDA 12 runs on older drivers than 13 does.
IMAGE = "pytorch/pytorch:2.11.0-cuda12.8-cudnn9-runtime"
GPUS = {
    "l4": "NVIDIA_L4",
    "t4": "NVIDIA_TESLA_T4",
    "a100": "NVIDIA_TESLA_A100",
    "a100-80gb": "NVIDIA_A100_80GB",
    "h100": "NVIDIA_H100_80GB",
    "none": None,
}
_BUILT_IN = {"g2": "l4", "a2-highgpu": "a100", "a2-ultragpu": "a100-80gb", "a3-highgpu": "h100"}
_DISPLAY = ("xvfb", "libgl1-mesa-dri", *PLAYER_LIBRARIES.split())
_MANY_GPUS = r"g2-standard-(24|48|96)|.*-([248]|16)g"
_GB_A_CORE = 3.7  # of a standard machine, less the system's share
_ATARI = "ale_py:"
_FORMS = {
    "project": (r"[a-z0-9][a-z0-9.:-]+", "my-project"),
    "region": (r"[a-z]+-[a-z]+\d+", "us-central1"),
    "machine": (r"[a-z0-9]+(-[a-z0-9]+)+", "g2-standard-8"),
    "image": (r"[\w./:@-]+", IMAGE),
    "tensorboard": (r"(projects/[^/]+/locations/[^/]+/tensorboards/)?\d+", "1234567890"),
    "service_account": (r"[\w.-]+@[\w.-]+", "otc-trainer@my-project.iam.gserviceaccount.com"),
}


class Placement(NamedTuple):
    project: str
    region: str
    machine: str
    gpu: str | None  # None is the machine's own
    spot: bool
    hours: float
    image: str
    tensorboard: str | None
    service_account: str | None


class Submission:
    """Making one checks all that needs no account, and sends nothing."""

    def __init__(self, overrides: dict[str, Any], run: str, place: Placement) -> None:
        settings = Settings.load(overrides=overrides)
        _check_placement(place)
        _check_settings(settings, place.image)
        if place.image == IMAGE:
            _check_game(settings, overrides, place.machine)
        split_address(run)
        self.settings, self.run, self.place = settings, run.rstrip("/"), place
        self._gpu = _gpu_of(place)
        if not self._gpu and settings.device.startswith("cuda"):
            raise InputError(f"device={settings.device}, but the job has no GPU. Set --gpu, or device=auto.")
        overrides = overrides_for_host(settings, overrides, bool(self._gpu))
        wheel, job = kit.pack(), json.dumps(Job(None, overrides)._asdict())
        files = {wheel.name: wheel.content, "constraints.txt": wheel.constraints.encode(), "job.json": job.encode()}
        self._package = kit.zipped(files)
        self._package_name = f".vertex/{hashlib.sha256(self._package).hexdigest()[:16]}.zip"

    @property
    def request(self) -> dict[str, Any]:
        place, env = self.place, self.settings.env
        arguments = [
            quote(f"{self.run}/{self._package_name}", ":/"),
            "ale-py" if env.id.startswith(_ATARI) else "gymnasium",
        ]
        container = {
            "imageUri": place.image,
            "command": ["python3", "-c", Path(__file__).with_name("vertex_start.py").read_text()],
            "args": arguments + ([*_DISPLAY] if env.id == OBSTACLE_TOWER else []),
        }
        machine = {"machineType": place.machine}
        gpu = {"acceleratorType": self._gpu, "acceleratorCount": 1} if self._gpu else {}
        spec = {
            "workerPoolSpecs": [{"machineSpec": machine | gpu, "replicaCount": "1", "containerSpec": container}],
            "scheduling": {"strategy": "SPOT" if place.spot else "STANDARD", "timeout": f"{place.hours * 3600:.0f}s"},
            "baseOutputDirectory": {"outputUriPrefix": self.run},
        }
        if place.service_account:
            spec |= {"serviceAccount": place.service_account}
        if board := place.tensorboard:
            spec |= {"tensorboard": board if "/" in board else f"{self._parent}/tensorboards/{board}"}
        return {"displayName": f"otc-{self.run.rpartition('/')[2]}"[:128], "jobSpec": spec}

    def send(self) -> str:
        """Uploads the package and creates the job. Returns its link."""
        try:
            from googleapiclient import discovery, errors
        except ImportError:
            raise InputError("This needs Google's client. Run: pip install google-api-python-client") from None
        writer, place = RunWriter(self.run, self.settings), self.place
        if is_done(writer):
            raise InputError(f"{self.run} is finished. Raise steps to train it further, or choose another run.")
        writer.check()
        usual = f"https://{place.region}-aiplatform.googleapis.com/"
        endpoint = {"api_endpoint": os.environ.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_AIPLATFORM", usual)}
        try:
            with discovery.build("aiplatform", "v1", client_options=endpoint) as client:
                jobs = client.projects().locations().customJobs()
                self._refuse_a_second(jobs)
                writer.store.write(self._package_name, self._package)
                name = jobs.create(parent=self._parent, body=self.request).execute()["name"]
        except errors.HttpError as error:
            raise OtcError(f"Vertex AI refused the job ({error.status_code}): {error.reason}") from None
        except (OSError, errors.Error) as error:
            raise OtcError(
                f"Vertex AI did not answer. Look for the job in the console, then retry. ({error})"
            ) from None
        return self._link(name)

    def _refuse_a_second(self, jobs: Any) -> None:
        """One that is queued has no claim on the run yet."""
        active = " OR ".join(f'state="JOB_STATE_{state}"' for state in ("QUEUED", "PENDING", "RUNNING"))
        for job in jobs.list(parent=self._parent, filter=active, pageSize=100).execute().get("customJobs", []):
            if job["jobSpec"].get("baseOutputDirectory", {}).get("outputUriPrefix") == self.run:
                raise InputError(f"{self.run} has a job already. Wait, or cancel it: {self._link(job['name'])}")

    @property
    def _parent(self) -> str:
        return f"projects/{self.place.project}/locations/{self.place.region}"

    def _link(self, name: str) -> str:
        page = f"locations/{self.place.region}/training/{name.rpartition('/')[2]}"
        return f"https://console.cloud.google.com/ai/platform/{page}?project={self.place.project}"


def _gpu_of(place: Placement) -> str | None:
    built_in = next((gpu for family, gpu in _BUILT_IN.items() if place.machine.startswith(family)), None)
    gpu = (place.gpu or built_in or "none").lower().replace("_", "-").removeprefix("nvidia-").removeprefix("tesla-")
    if gpu not in GPUS:
        raise InputError(f"There is no --gpu {gpu[:40]}. Did you mean {nearest(gpu, GPUS)}? Use {', '.join(GPUS)}.")
    if gpu != (built_in or ("t4" if gpu == "t4" and place.machine.startswith("n1-") else "none")):
        raise InputError(
            f"--machine {place.machine} does not go with --gpu {gpu}. A T4 needs a machine such as n1-standard-8, "
            f"which also goes without. The others come with theirs: {', '.join(map(' has '.join, _BUILT_IN.items()))}."
        )
    return GPUS[gpu]


def _check_placement(place: Placement) -> None:
    for option, (form, example) in _FORMS.items():
        if (value := getattr(place, option)) is not None and not re.fullmatch(form, value):
            raise InputError(f"--{option.replace('_', '-')} is {value[:80]!r}. Write it like {example}.")
    if re.fullmatch(_MANY_GPUS, place.machine):
        raise InputError(f"--machine {place.machine} has several GPUs, and a run uses one. Choose a smaller one.")
    if not 0.1 <= place.hours < math.inf:
        raise InputError(f"--hours is {place.hours:g}. Give 0.1 or more: installing takes some minutes.")
    if place.tensorboard and not place.service_account:
        raise InputError("Vertex AI TensorBoard needs an account to upload as. Add --service-account.")
    ours = importlib.metadata.distribution("otc-agents")
    needs = {need.name: need.specifier for need in map(Requirement, ours.requires or ())}
    wanted = {"Python": SpecifierSet(ours.metadata["Requires-Python"]), "torch": needs["torch"]}
    named = {"Python": r"(?:\bpy|python:)(3)\.?(\d+)", "torch": r"pytorch(?::|-\w+\.)(\d)[.-](\d+)"}
    for part, pattern in named.items():
        if (found := re.search(pattern, place.image)) and (version := ".".join(found.groups())) not in wanted[part]:
            raise InputError(f"{place.image} has {part} {version}, and the kit needs {wanted[part]}. Use {IMAGE}.")


def _check_settings(settings: Settings, image: str) -> None:
    """The job has the kit and the bucket, and nothing else of this machine's."""
    env, warm_start = settings.env, settings.warm_start
    if env.id == OBSTACLE_TOWER and "://" not in (env.build or ""):
        raise InputError("The job must fetch the game. Upload its zip, and set env.build=gs://BUCKET/NAME.zip.")
    if warm_start and not warm_start.startswith("gs://"):
        raise InputError("The job cannot read this machine's files. Upload warm_start, and give its gs:// address.")
    if image == IMAGE and (settings.callbacks or (":" in env.id and not env.id.startswith(_ATARI))):
        raise InputError("The job does not get your modules. Install them in an image of your own, and set --image.")
    if image == IMAGE and settings.wandb.project:
        raise InputError(
            "The job would have no W&B key. Leave out wandb.project, and use --tensorboard or `otc board`."
        )


def _check_game(settings: Settings, overrides: dict[str, Any], machine: str) -> None:
    from otc_agents.training import needs  # torch is slow to import

    env, game = settings.env, needs.game_of(settings.env, settings.agent.memory_steps)
    if env.id not in TOWERS and not env.id.startswith(_ATARI):
        with gymnasium.make(env.id) as made:
            if "classic_control" not in type(made.unwrapped).__module__:
                raise InputError(f"The job would lack the packages of {env.id}. Put them in an image, and set --image.")
    if not (standard := re.search(r"-standard-(\d+)$", machine)):
        return
    cores = int(standard[1])
    if "env.count" not in overrides:  # players are fitted to the job's cores, not to this computer's
        most = int(read_preset(settings.preset).get("env.count", EnvSettings().count))
        settings = settings.changed({"env.count": min(most, cores)})
    if (need := needs.memory_bytes(settings, game) / 1e9) > _GB_A_CORE * cores:
        raise InputError(
            f"The run needs {need:.0f} GB, more than {machine} has. Choose a larger, or lower replay.capacity."
        )
