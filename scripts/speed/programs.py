"""Runs the programs that are timed, and installs the peers into environments of their own."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
OTC = Path(sys.executable).with_name("otc")

_FOR_THE_TOWER = "numba pillow platformdirs psutil pydantic pyyaml"
_PEERS = {  # each is a list of `pip install` calls
    "dopamine": [
        "jax==0.10.2 flax==0.12.8 optax==0.2.9 tensorflow-cpu==2.22.1 tensorboard gin-config gym gymnasium ale-py "
        f"opencv-python-headless python-snappy pandas {_FOR_THE_TOWER}",
        "--no-deps dopamine-rl==4.1.2",  # with its own list, it does not import
    ],
    "tianshou": [f"tianshou==2.0.1 torch==2.13.0 {_FOR_THE_TOWER}"],
}


def output(*command: object, **variables: str) -> str:
    return _run(command, 0, ROOT, variables)


def seconds(*command: object, status: int = 0, folder: Path | str = ROOT) -> float:
    start = time.perf_counter()
    _run(command, status, folder, {})
    return time.perf_counter() - start


def _run(command: tuple, status: int, folder: Path | str, variables: dict[str, str]) -> str:
    done = subprocess.run([*map(str, command)], cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def run_peer(name: str, *words: object, **variables: str) -> str:
    home = ROOT / ".peers" / name
    python, receipt, wanted = home / "bin/python", home / "installed", "\n".join(_PEERS[name])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {name} into {home}", file=sys.stderr)
        output(sys.executable, "-m", "venv", "--clear", home)
        for call in _PEERS[name]:
            output(python, "-m", "pip", "install", *call.split())
        receipt.write_text(wanted)
    return output(python, "-m", f"scripts.speed.with_{name}", *words, NUMBA_CACHE_DIR=str(home / "numba"), **variables)
