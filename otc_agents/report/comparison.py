"""One picture of many runs. Those that differ only in their seed share a line, with a band of 95% confidence."""

import math
import re
import textwrap
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame, Series

from otc_agents.errors import InputError
from otc_agents.report.plots import COLOURS, Picture, tidy
from otc_agents.report.tables import settings_of
from otc_agents.runs.run import Run, find_runs
from otc_agents.settings.schema import PLAYER_KEYS
from otc_agents.settings.tower import score_column
from otc_agents.stores import READS_AT_ONCE
from otc_agents.training.confidence import margin_of_95

_MOST_PANELS, _MOST_POINTS = 24, 100
_NOT_OF_A_GROUP = ("seed", "checkpoint.", "log.", "wandb.", "evaluation.episodes", "evaluation.keep", *PLAYER_KEYS)


def compare(root: str | Path, against: str = "steps", curve: str = "validation") -> Figure:
    """The runs under `root`. With more than six groups, each has a panel, beside the others in grey."""
    bands, units = curves(root, against, curve)
    best = sorted(bands, key=lambda label: -bands[label]["mean"].iloc[-1])[:_MOST_PANELS]
    shown = [label for label in bands if label in best]
    if len(shown) <= len(COLOURS):
        figure = Picture(9, 4)
        axes = figure.subplots()
        lines = [_draw(axes, bands[label], colour) for label, colour in zip(shown, COLOURS, strict=False)]
        labels = [f"{_wrapped(label, 40)} ({bands[label]['seeds'].max()})" for label in shown]
        figure.legend(lines, labels, title="(seeds)", frameon=False, loc="outside right center")
        tidy(axes, xlim=(0, None))
    else:
        rows = math.ceil(len(shown) / 4)
        figure = Picture(10, 0.8 + 1.9 * rows)
        panels = figure.subplots(rows, 4, sharex=True, sharey=True).ravel()
        for axes, label in zip(panels, shown, strict=False):
            for other in shown:
                axes.plot(bands[other]["mean"], color="#dddddd", linewidth=0.8, zorder=1)
            _draw(axes, bands[label], COLOURS[0])
            axes.set_title(_wrapped(label, 30), fontsize="small")
            tidy(axes, xlim=(0, None))
        for spare in range(len(shown), len(panels)):
            panels[spare].remove()
            panels[spare - 4].tick_params(labelbottom=True)
    means = np.concatenate([bands[label]["mean"] for label in shown])
    (low, high), room = axes.get_ylim(), np.ptp(means) / 2 or math.inf
    axes.set_ylim(max(low, means.min() - room), min(high, means.max() + room))  # two seeds' band would flatten all
    some = f"; the best {len(shown)} of {len(bands):,} groups" if len(bands) > len(shown) else ""
    banded = any(bands[label]["seeds"].max() > 1 for label in shown)
    figure.supxlabel(f"{against}{'; bands are 95% confidence over seeds' * banded}{some}", fontsize="medium")
    figure.supylabel(f"{units} in {curve}", fontsize="medium")
    return figure


def curves(root: str | Path, against: str = "steps", curve: str = "validation") -> tuple[dict[str, DataFrame], str]:
    """The plot's numbers: for each group, `mean`, `low`, `high` and `seeds` along the axis. Then the scores' name."""
    if against not in ("steps", "hours") or curve not in ("validation", "training"):
        raise InputError("A plot is against steps or hours, and its curve is validation or training. Choose of those.")
    found = list(find_runs(root))
    settings = {run: flat for run, flat in zip(found, settings_of(found), strict=True) if flat}
    with ThreadPoolExecutor(READS_AT_ONCE) as threads:
        scores = threads.map(lambda run: _scores(run, settings[run], against, curve), settings)
        scored = {run: each for run, each in zip(settings, scores, strict=True) if len(each)}
    if not scored:
        raise InputError(f"No run under {root} has a score in {curve} yet. Try again when one has.")
    groups = defaultdict(list)
    for run in scored:
        flat = settings[run] | {"device": "cpu" if settings[run]["device"] == "cpu" else "auto"}  # a VM makes it cuda
        groups[tuple(item for item in flat.items() if not item[0].startswith(_NOT_OF_A_GROUP))].append(run)
    units = " or ".join(sorted({score_column(settings[run]["env.id"]).replace("_", " ") for run in scored}))
    bands = [_band([scored[run] for run in runs]) for runs in groups.values()]
    return dict(zip(_labels(groups), bands, strict=True)), units


def _scores(run: Run, settings: dict[str, Any], against: str, curve: str) -> Series:
    column = score_column(settings["env.id"])
    try:
        rows = getattr(run, curve).dropna(subset=column)
    except InputError:  # it has not started
        return Series()
    scores = Series(rows[column].to_numpy(), rows["step"] if against == "steps" else rows["seconds"] / 3600)
    return scores.groupby(level=0).mean().rolling(1 + len(scores) // _MOST_POINTS, center=True, min_periods=1).mean()


def _band(seeds: list[Series]) -> DataFrame:
    """Each seed counts from its first score to its last, and never beyond."""
    places = np.unique(np.concatenate([seed.index for seed in seeds]))
    ends = [seed.index[-1] for seed in seeds]
    # A seed that ends a moment after the rest, as each does in hours, would otherwise stand for its group.
    stop = max(ends)
    latest_start, slack = max(seed.index[0] for seed in seeds), 0.1 * (stop - places[0])
    start = latest_start if latest_start - places[0] <= slack else places[0]
    stop = min(end for end in ends if stop - end <= slack)
    places = places[(start <= places) & (places <= stop)]
    places = places[np.unique(np.linspace(0, len(places) - 1, _MOST_POINTS).round().astype(int))]
    scores = DataFrame([np.interp(places, seed.index, seed, np.nan, np.nan) for seed in seeds], columns=places)
    mean, count = scores.mean(), scores.count()
    margin = [margin_of_95(*each) if each[1] > 1 else np.nan for each in zip(scores.std(), count, strict=True)]
    return DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin, "seeds": count})


def _draw(axes: Axes, band: DataFrame, colour: str) -> Any:
    """The line is dotted where some of the group's seeds have no score."""
    axes.fill_between(band.index, band["low"], band["high"], color=colour, alpha=0.15, linewidth=0)
    if len(band) == 1:
        axes.vlines(band.index, band["low"], band["high"], color=colour, alpha=0.4)
    axes.plot(band["mean"], ":", color=colour)
    whole = band["mean"].where(band["seeds"] == band["seeds"].max())
    return axes.plot(whole, "o-" if len(band) <= 12 else "-", color=colour, markersize=3)[0]


def _labels(groups: dict[tuple, list[Run]]) -> list[str]:
    """The runs' own names, if those tell the groups apart, or else the settings that do."""
    names = [{re.sub(r"[,_-]?seed[=_-]?\d+$", "", Path(run.address).name) for run in runs} for runs in groups.values()]
    if all(len(each) == 1 for each in names) and len(set().union(*names) - {""}) == len(names):
        return [min(each) for each in names]
    counts = Counter(item for group in groups for item in group)
    differing = [[item for item in group if counts[item] < len(groups)] for group in groups]
    return [",".join(f"{key}={value}" for key, value in items) or "all" for items in differing]


def _wrapped(label: str, width: int) -> str:
    lines = textwrap.wrap(label.replace(",", ", "), width, max_lines=4, placeholder=" …")
    return "\n".join(lines).replace("$", r"\$")  # matplotlib would read mathematics
