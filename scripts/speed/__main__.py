"""Measures the kit's speed. With no PART, it runs the trainers side by side."""

import argparse
import os
from importlib import import_module

PARTS = {
    "peers": "steps a second beside Dopamine and Tianshou, on the same work (10 minutes)",
    "floors": "time to three floors, beside Dopamine with the guide's settings (75 minutes, 16 GB)",
    "replay": "memory and speed of a replay of 1M frames (1 minute, 9 GB)",
    "start": "how long `otc` takes to answer (1 minute)",
    "tools": "evaluation, video, resume, sync, listing, plotting and papermill, at two sizes (10 minutes)",
    "batch": "a sweep, and the checks, table and plot of 1,000 runs (2 minutes)",
    "flat": "speed and memory over 2M steps (30 minutes)",
    "precision": "what bf16 and fp32 learn, over three seeds (20 minutes)",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog="\n".join(f"{name:10} {what}" for name, what in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("part", nargs="?", choices=PARTS, default="peers", metavar="PART")
    os.environ.update(NO_GCE_CHECK="true", WANDB_MODE="offline")
    import_module(f"scripts.speed.{parser.parse_args().part}").main()
