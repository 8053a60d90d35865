"""Pictures of the agent's components at work on small cases."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from matplotlib.figure import Figure

from otc_agents.agent.curiosity import Curiosity
from otc_agents.agent.hardware import seeded
from otc_agents.agent.losses import project
from otc_agents.agent.network import QNetwork
from otc_agents.agent.replay import Replay
from otc_agents.envs.pools import make_pool
from otc_agents.report.plots import COLOURS, Picture, tidy
from otc_agents.settings import Settings
from otc_agents.settings.tower import THEMES
from otc_agents.training.episodes import Playing

BLUE, ORANGE, GREEN = COLOURS[:3]


def projection(reward: float, discount: float) -> Figure:
    """How a distribution of returns becomes the target for the step before it."""
    support = torch.linspace(0, 2, 11)
    following = torch.tensor([0.25, 0.05, 0, 0, 0.05, 0.15, 0.3, 0.15, 0.05, 0, 0])
    target = project(following[None], torch.tensor([reward]), torch.tensor([discount]), support)[0]
    stages = {
        "1. The next state's returns": (support, following, BLUE),
        f"2. Each becomes {reward:g} + {discount:g} * return": (reward + discount * support, following, ORANGE),
        "3. Shared between the nearest atoms": (support, target, GREEN),
    }
    figure = Picture(10, 2.8)
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, (title, (places, chances, colour)) in zip(panels, stages.items(), strict=True):
        axes.bar(places.numpy(), chances.numpy(), 0.1, color=colour)
        axes.plot(support, 0 * support, "k|", clip_on=False)
        axes.set_title(title, fontsize="medium")
        tidy(axes, xlabel=f"return (mean {places @ chances:.2f})")
    panels[0].set_ylabel("probability")
    return figure


def windows(rewards: Sequence[float], n_step: int, gamma: float) -> Figure:
    """What the replay makes of one episode with these rewards."""
    replay = _replay_of(rewards, {"agent.n_step": n_step, "agent.gamma": gamma})
    starts, batch = replay.sample(len(rewards), 1, np.random.default_rng(0))
    figure = Picture(9, 1 + 0.3 * len(rewards))
    axes = figure.subplots()
    ends = batch.next_observations.ravel().astype(int)
    for start, end, gained, discount in zip(starts, ends, batch.returns, batch.discounts, strict=True):
        axes.plot([start, end], [start, start], "o-", color=GREEN if gained else BLUE)
        rest = f" + {discount:.2f} * value of state {end}" if discount else ", and the episode is over"
        axes.text(len(rewards) + 0.4, start, f"target = {gained:.2f}{rest}", va="center")
    for step in np.flatnonzero(rewards).tolist():
        axes.axvspan(step, step + 1, color=ORANGE, alpha=0.2, linewidth=0)
        axes.text(step + 0.5, -0.7, f"reward {rewards[step]:g}", ha="center", color=ORANGE)
    axes.set(xlabel="state", ylabel="window", xticks=range(len(rewards) + 1), yticks=starts, ylim=(len(rewards), -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def priorities(errors: Sequence[float], exponent: float, correction: float) -> Figure:
    """How often the replay draws transitions with these errors, and how much each then counts."""
    replay = _replay_of([0] * len(errors), {"agent.n_step": 1, "replay.priority_exponent": exponent})
    replay.prioritize(np.arange(len(errors)), np.array(errors))
    drawn, batch = replay.sample(10_000, correction, np.random.default_rng(0))
    counts = np.bincount(drawn, minlength=len(errors))
    weights = np.bincount(drawn, batch.weights, len(errors)) / counts.clip(min=1)
    figure = Picture(10, 2.8)
    stages = {
        "Its last error": errors,
        "Its share of 10,000 draws": counts / len(drawn),
        "Its weight in the loss": weights,
    }
    for axes, (title, heights), colour in zip(figure.subplots(1, 3), stages.items(), COLOURS, strict=False):
        axes.bar(range(len(errors)), heights, color=colour)
        axes.set_title(title, fontsize="medium")
        tidy(axes, xlabel="transition")
    return figure


def overestimation(action_count: int) -> Figure:
    """Two untrained networks, whose outputs are all error, value states that are truly worth nothing."""
    agent = Settings.load("control", overrides={"agent.distributional": False, "agent.dueling": False}).agent
    with seeded(0), torch.no_grad():
        states = torch.randn(2000, 1, 64)
        outputs = [QNetwork(agent, (1, 64), action_count)(states)[:, :, 0] for _ in range(2)]
    online, target = (((each - each.mean(0)) / each.std(0)).numpy() for each in outputs)
    estimates = {
        "The target picks and values": target.max(1),
        "Double: the online network picks": target[range(len(target)), online.argmax(1)],
    }
    figure = Picture(8, 3)
    axes = figure.subplots()
    for (label, values), colour in zip(estimates.items(), (ORANGE, BLUE), strict=True):
        axes.hist(values, 40, color=colour, alpha=0.6, label=f"{label} (mean {values.mean():+.2f})")
    axes.axvline(0, color="black", label="The truth")
    figure.legend(frameon=False, loc="outside upper center", ncols=3, fontsize="small")
    tidy(axes, xlabel="estimated value of the next state, in standard errors", ylabel="states")
    return figure


def novelty(themes: list[int]) -> Figure:
    """What curiosity pays a random player that spends a while in each theme in turn."""
    settings, rng = Settings.load(overrides="curiosity.weight=1 env.tower.visual_theme=0"), np.random.default_rng(0)
    curiosity, paid = Curiosity(settings, settings.env.picture_shape), list[float]()
    figure = Picture(9, 3)
    axes = figure.subplots()
    for theme in themes:
        axes.axvline(len(paid), color="grey", linestyle=":")
        axes.annotate(f" {THEMES[theme].title()}", (len(paid), 1), xycoords=("data", "axes fraction"))
        with closing(make_pool(settings.changed({"env.tower.default_theme": theme}).env, rng)) as pool:
            playing = Playing(pool)
            for _ in range(150):
                playing.begin(np.flatnonzero(playing.idle))
                playing.act(lambda seen: rng.integers(pool.action_count, size=len(seen)))
                paid.append(curiosity.rewards(playing.collect().frames).mean())
    axes.plot(paid, color=COLOURS[0])
    tidy(axes, xlabel=f"steps of {settings.env.count} random players", ylabel="novelty", ylim=(0, None))
    return figure


def _replay_of(rewards: Sequence[float], overrides: dict[str, float]) -> Replay:
    """It holds one episode, whose frames are the numbers of its states."""
    settings = Settings.load("control", overrides={"replay.capacity": 10_000, "env.frame_stack": 1} | overrides)
    replay = Replay(settings, (1,), np.dtype(np.float32))
    latest = replay.begin(np.zeros((1, 1)))
    for state, reward in enumerate(rewards, 1):
        over = np.array([state == len(rewards)])
        latest = replay.add(latest, np.zeros(1, int), np.array([reward]), np.array([[state]]), over)
    replay.end(latest)
    return replay
