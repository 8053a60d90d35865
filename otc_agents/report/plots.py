"""Figures of a run. They are not tied to pyplot, so they need no display and are never shown twice."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from otc_agents.runs.run import Run


class _Shown(Figure):
    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def learning_curve(run: Run) -> Figure:
    """The score in training and on the validation seeds, beside the loss."""
    training, validation = run.training, run.validation
    on_a_tower = training["mean_floor"].notna().any() or validation["mean_floor"].notna().any()
    score = "mean_floor" if on_a_tower else "mean_return"
    figure = _Shown(figsize=(10, 3.6), layout="constrained")
    scores, losses = figure.subplots(1, 2, sharex=True, width_ratios=[3, 2])
    scored, learnt = training.dropna(subset=score), training.dropna(subset="loss")
    scores.plot(scored["step"], scored[score], ".-", alpha=0.5, label="training episodes")
    scores.plot(validation["step"], validation[score], "o-", label="validation seeds")
    scores.set(title=run.settings.env.id, ylabel=score.replace("_", " "))
    scores.legend(frameon=False)
    losses.plot(learnt["step"], learnt["loss"], ".-", color="grey")
    losses.set(title="Loss")
    for axes in (scores, losses):
        axes.set(xlabel="steps", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params("x", nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure
