import numpy as np
import pytest
import torch

from otc_agents import Settings
from otc_agents.agent.rainbow import DivergedError, Rainbow
from otc_agents.agent.replay import Batch
from otc_agents.runs.packing import pack, unpack
from tests.support.toys import tiny

SHAPE = (2, 42, 42, 3)


def batch(seed, **changes):
    rng = np.random.default_rng(seed)
    pictures = rng.integers(256, size=(2, 8, *SHAPE), dtype=np.uint8)
    returns, discounts, weights = rng.random((3, 8), np.float32)
    return Batch(pictures[0], rng.integers(3, size=8), returns, discounts, pictures[1], weights)._replace(**changes)


def agent(**changes):
    return Rainbow(tiny("quick", **{"agent__noisy": True, "device": "cpu"} | changes), SHAPE, 3)


def same(one, other):
    return all(np.array_equal(one[name], other[name]) for name in one)


def test_a_restored_agent_learns_bit_for_bit_as_if_it_had_not_stopped():
    kept, restored = agent(learning__target_every_updates=4), agent(learning__target_every_updates=4, seed=1)
    for step in range(6):
        kept.learn(batch(step), step)
    restored.load_state_dict(unpack(pack({}, kept.state_dict()), "")[1])
    for step in range(6, 10):
        kept.learn(batch(step), step)
        restored.learn(batch(step), step)
    assert same(kept.weights(), restored.weights())


def test_the_target_is_copied_on_schedule():
    learner, copied = agent(learning__target_every_updates=3), []
    for step in range(6):
        learner.learn(batch(step), step)
        copied.append(same(learner.weights(), learner.state_dict()["target"]))
    assert copied == [False, False, True] * 2


def test_a_transition_of_zero_weight_teaches_nothing():
    one, other, weights = agent(), agent(), np.float32([0, 1, 1, 1, 1, 1, 1, 1])
    one.learn(batch(0, weights=weights), 0)
    other.learn(batch(0, weights=weights, returns=batch(0).returns + (weights == 0)), 0)
    assert same(one.weights(), other.weights())
    assert not same(one.weights(), agent().weights())


@pytest.mark.parametrize("distributional", [True, False])
def test_a_loss_that_is_not_finite_never_reaches_the_weights(distributional):
    learner = agent(agent__distributional=distributional)
    before = learner.weights()
    with pytest.raises(DivergedError, match=r"learning\.rate"):
        learner.learn(batch(0, returns=np.full(8, np.nan, np.float32)), 0)
    assert same(before, learner.weights())


def test_the_dopamine_preset_explores_as_the_guide_does():
    learner = Rainbow(Settings.load("dopamine", device="cpu"), (1, 2), 2)
    steps = (0, 20_000, 145_000, 270_000, 10**7)
    assert [learner.epsilon(step) for step in steps] == pytest.approx([1, 1, 0.505, 0.01, 0.01])


def test_the_learning_rate_falls_as_set():
    learner = agent(learning__rate=0.01, learning__rate_decay=0.2, learning__rate_decay_steps=100)
    learner.learn(batch(0), 50)
    assert learner.optimizer.param_groups[0]["lr"] == pytest.approx(0.006)


def test_making_an_agent_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    agent().learn(batch(0), 0)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.gpu
def test_cuda_learns_what_the_cpu_learns_and_hands_over_to_it():
    cpu, cuda = agent(agent__noisy=False), agent(agent__noisy=False, device="cuda")
    for step in range(3):
        assert cuda.learn(batch(step), step)[0] == pytest.approx(cpu.learn(batch(step), step)[0], rel=1e-2)
    cpu.load_state_dict(cuda.state_dict())
    assert same(cpu.weights(), cuda.weights())
