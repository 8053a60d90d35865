import gc
import os
import shutil
import signal

import psutil
import pytest
from hypothesis import HealthCheck, settings

from tests.support import stand_in
from tests.support.emulator import Emulator
from tests.support.gateway import Gateway

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Google's client must never look for a metadata server or reach the real service, here or in a subprocess.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["STORAGE_EMULATOR_HOST"] = "http://127.0.0.1:9"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run one to a core
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it, and so would its children
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # likewise under nohup


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Keeps default run folders and working copies out of the checkout and the home folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("otc_agents.envs.unity.build.OFFICIAL", "https://127.0.0.1:9/official.zip")


@pytest.fixture
def build(tmp_path):
    """The stand-in's player, under a path that mlagents-envs' own launcher would mangle."""
    before = set(psutil.Process().children())
    yield stand_in.install(tmp_path / "my.apps and games")
    gc.collect()
    assert [child.cmdline() for child in set(psutil.Process().children()) - before] == []


@pytest.fixture
def bucket(monkeypatch):
    """The product reaches it through `bucket.gateway`."""
    with Emulator() as emulator, Gateway(emulator) as emulator.gateway:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator.gateway.url)
        yield emulator
    assert emulator.gateway.broken == []


@pytest.fixture
def on_machine(monkeypatch, tmp_path):
    """Each machine has its own working copies."""
    return lambda name: monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr("otc_agents.runs.claim.Claim.BEAT_SECONDS", 0.3)
    monkeypatch.setattr("otc_agents.training.saving.Saving.PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr("otc_agents.stores.Bucket.PATIENCE_SECONDS", 3)


def pytest_runtest_setup(item):
    if item.get_closest_marker("xvfb") and not (shutil.which("Xvfb") and shutil.which("glxinfo")):
        pytest.skip("needs Xvfb and glxinfo")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
