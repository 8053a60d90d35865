"""Where messages for people go."""

import sys
from contextlib import suppress
from typing import Any, TextIO

from tqdm import tqdm


def _kernel() -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None)


def stream() -> TextIO:
    """Standard error, except in a notebook, which would paint it red."""
    return sys.stdout if _kernel() else sys.stderr


def say(message: str) -> None:
    with suppress(OSError):  # a closed pipe or terminal must not keep a run from saving
        tqdm.write(message, file=stream())
        stream().flush()


def someone_is_watching() -> bool:
    if kernel := _kernel():
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))  # papermill allows no input
    return sys.stderr.isatty()
