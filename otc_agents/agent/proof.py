"""Shows, on the machine at hand, that the fast way to learn does what the plain way does."""

import numpy as np
import torch

from otc_agents.agent.engines import Plain
from otc_agents.agent.rainbow import Rainbow
from otc_agents.agent.replay import Batch
from otc_agents.settings import Settings

PLAIN = {"precision": "fp32", "cuda_graphs": False}
_UPDATES = 6
_ALIKE = 0.9  # bfloat16's rounding leaves 0.96 or more, and a doubled learning rate 0.8


def difference(settings: Settings, shape: tuple[int, ...], dtype: np.dtype, action_count: int) -> str | None:
    """Names the first thing in which the two differ by more than rounding explains."""
    trial = settings.changed({"learning.target_every_updates": 2, "learning.rate": 1e-4})
    fast, plain = (Rainbow(each, shape, dtype, action_count) for each in (trial, trial.changed(PLAIN)))
    before, rng = plain.weights(), np.random.default_rng(0)
    batches = [random_batch(trial.learning.batch_size, shape, dtype, action_count, rng) for _ in range(_UPDATES)]
    observations = random_batch(trial.env.count, shape, dtype, action_count, rng).observations
    errors = [_learn_while_acting(agent, batches, observations) for agent in (fast, plain)]
    if not _likeness(*(each - errors[1].mean() for each in errors)) > _ALIKE:
        return "priorities"
    after = fast.weights(), plain.weights()
    for name, start in before.items():
        if not _likeness(*(weights[name] - start for weights in after)) > _ALIKE:
            return f"changes to {name}"
    fast.engine.refresh()
    if not all(map(torch.equal, fast.engine.actor.parameters(), fast.update.working_weights)):
        return "acting weights"
    engines = fast.engine, Plain(fast.update)
    ours, theirs = ([engine.best_actions(seed, observations) for seed in range(_UPDATES)] for engine in engines)
    return "actions" if np.equal(ours, theirs).mean() < _ALIKE else None


def _learn_while_acting(agent: Rainbow, batches: list[Batch], observations: np.ndarray) -> np.ndarray:
    pending = []
    for batch in batches:
        pending.append(agent.learn(batch, 0))
        agent.engine.best_actions(0, observations)
    return np.concatenate([wait().errors for wait in pending])


def random_batch(
    size: int, shape: tuple[int, ...], dtype: np.dtype, action_count: int, rng: np.random.Generator
) -> Batch:
    stacks = rng.integers(256, size=(2, size, *shape), dtype=np.uint8)
    stacks = stacks if dtype == np.uint8 else stacks.astype(dtype) / 255
    returns, discounts, weights = rng.random((3, size), np.float32)
    return Batch(stacks[0], rng.integers(action_count, size=size), returns, discounts, stacks[1], weights)


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """1 for equal arrays, and about 0 for unrelated ones."""
    size = np.square(one).sum() + np.square(other).sum()
    return float(2 * (one * other).sum() / size) if size else 1.0
