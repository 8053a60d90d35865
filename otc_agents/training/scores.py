"""The result of an evaluation."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from otc_agents.settings.tower import score_column
from otc_agents.training.confidence import margin_of_95
from otc_agents.training.episodes import ENDINGS, averages
from otc_agents.training.trials import Trial


@dataclass
class Evaluation:
    env: str
    step: int  # at which the weights were saved
    episodes: list[Trial]
    conditions: dict[str, Any]  # all else that the score depends on
    film: list[np.ndarray] = field(default_factory=list, repr=False)  # of the first seeds, one after another
    frames_per_second: float = 0

    @property
    def mean_return(self) -> float:
        return _means(self.episodes)["mean_return"]

    @property
    def mean_floor(self) -> float | None:
        return _means(self.episodes).get("mean_floor")

    @property
    def score(self) -> float:
        """The mean floor on a tower, and the mean return elsewhere."""
        return self._score(self.episodes)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of 95% confidence in the score. Episodes of one seed are alike, so each seed counts as one sample."""
        groups = list(self._by_seed().values())
        groups = groups if len(groups) > 1 else [[trial] for trial in self.episodes]
        if len(groups) < 2:
            return None
        margin = margin_of_95(float(np.std([self._score(trials) for trials in groups], ddof=1)), len(groups))
        return self.score - margin, self.score + margin

    @property
    def seeds(self) -> list[dict[str, float]]:
        """A row for each."""
        return [{"seed": seed} | self._row(trials) for seed, trials in self._by_seed().items()]

    def as_dict(self) -> dict[str, Any]:
        scores = self._row(self.episodes) | {"interval": self.interval}
        return {"env": self.env, "step": self.step, **scores, **self.conditions, "seeds": self.seeds}

    def __repr__(self) -> str:
        spread = " (95% interval {:.2f} to {:.2f})".format(*interval) if (interval := self.interval) else ""
        scores = f"mean return {self.mean_return:.2f}"
        scores = scores + spread if self.mean_floor is None else f"mean floor {self.mean_floor:.2f}{spread}, {scores}"
        protocol, count = self.conditions["protocol"], len(self.episodes)
        played = f"{count} episodes of the {protocol} protocol" if protocol else f"{count} unseen seeds"
        return f"{self.env}: {scores} over {played} (weights of step {self.step:,})"

    def _score(self, trials: list[Trial]) -> float:
        return _means(trials)[score_column(self.env)]

    def _by_seed(self) -> dict[int, list[Trial]]:
        groups = defaultdict(list)
        for trial in self.episodes:
            groups[trial.seed].append(trial)
        return groups

    @staticmethod
    def _row(trials: list[Trial]) -> dict[str, float]:
        if "mean_floor" not in (means := _means(trials)):
            return means
        endings, highest = Counter(trial.ending for trial in trials), max(trial.episode.floor for trial in trials)
        return means | {"highest_floor": int(highest)} | {ending: endings[ending] for ending in ENDINGS}


def _means(trials: list[Trial]) -> dict[str, float]:
    means = averages([trial.episode for trial in trials])
    return {name: value for name, value in means.items() if name != "mean_floor" or not math.isnan(value)}
