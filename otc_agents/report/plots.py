"""Figures of a run. They are not tied to pyplot, so they need no display and are never shown twice."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from otc_agents.errors import InputError
from otc_agents.runs.run import Run
from otc_agents.settings.tower import score_column

if TYPE_CHECKING:  # a curve has no need of torch
    from otc_agents.training.scores import Evaluation

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # the colour-blind tell them apart
_ENDING_COLOURS = {"died": COLOURS[1], "out_of_time": COLOURS[0], "reached_top": COLOURS[2], "cut_off": "#999999"}


class Picture(Figure):
    """A figure that a notebook shows."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def tidy(axes: Axes, **labels: Any) -> None:
    axes.set(**labels)
    if axes.get_xlim()[1] > 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params("x", nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def learning_curve(run: Run) -> Figure:
    """The score in training and on the validation seeds, beside the loss."""
    training, validation = run.training, run.validation
    score = score_column(run.settings.env.id)
    figure = Picture(10, 3.6)
    scores, losses = figure.subplots(1, 2, sharex=True, width_ratios=[3, 2])
    scored, learnt = training.dropna(subset=score), training.dropna(subset="loss")
    scores.plot(scored["step"], scored[score], ".-", alpha=0.5, label="training episodes")
    scores.plot(validation["step"], validation[score], "o-", label="validation seeds")
    scores.set(title=run.settings.env.id, ylabel=score.replace("_", " "))
    scores.legend(frameon=False)
    losses.plot(learnt["step"], learnt["loss"], ".-", color="grey")
    losses.set(title="Loss")
    for axes in (scores, losses):
        tidy(axes, xlabel="steps", xlim=(0, None))
    return figure


def endings_chart(evaluation: "Evaluation") -> Figure:
    """On which floor, and how, the episodes ended."""
    if evaluation.mean_floor is None:
        raise InputError(f"{evaluation.env} has no floors to chart.")
    figure = Picture(7, 3.6)
    axes = figure.subplots()
    floors = np.array([int(trial.episode.floor) for trial in evaluation.episodes])
    below = np.zeros(floors.max() + 1, int)
    for ending, colour in _ENDING_COLOURS.items():
        counts = np.bincount(floors[[trial.ending == ending for trial in evaluation.episodes]], minlength=len(below))
        if counts.any():
            axes.bar(range(len(below)), counts, bottom=below, color=colour, label=ending.replace("_", " "))
            below = below + counts
    title = f"{evaluation.env}, {evaluation.conditions['protocol'] or 'test seeds'}: mean floor {floors.mean():.2f}"
    axes.set(title=title, xlabel="floor on which the episode ended", ylabel="episodes", ylim=(0, below.max() * 1.05))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(frameon=False, loc="outside right center")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
