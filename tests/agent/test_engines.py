"""The graphed engine against the plain one: on a GPU, and on the CPU under a GPU's rules."""

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from otc_agents import Callback, Trainer, doctor
from otc_agents.agent import engines
from otc_agents.agent.proof import difference, random_batch
from otc_agents.agent.rainbow import DivergedError, Rainbow
from otc_agents.agent.update import Update
from otc_agents.runs.packing import pack, unpack
from tests.support import graphs_on_cpu
from tests.support.toys import At, tiny

SHAPE, BYTE = (2, 44, 42, 3), np.dtype(np.uint8)
VARIANTS = [
    {},
    {"precision": "bf16"},
    {"agent__separate_streams": True, "agent__encoder": "nature_padded", "learning__batch_size": 40},
    {"agent__noisy": False, "agent__distributional": False, "agent__double": False, "agent__dueling": False},
    {"learning__max_gradient_norm": None, "agent__munchausen": 0.9},
    {"agent__encoder": "impala", "agent__quantiles": True, "agent__munchausen": 0.9, "agent__double": False},
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        graphs_on_cpu.install(monkeypatch)
    else:  # so that the same kernels give the same bits
        monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    return request.param


def agent(device, **changes):
    schedules = {"learning__target_every_updates": 3, "learning__rate_decay": 0.1, "learning__rate_decay_steps": 10}
    basics = {"device": device, "precision": "fp32", "agent__memory_steps": 4}
    return Rainbow(tiny("quick", **basics | schedules | changes), SHAPE, BYTE, 3)


def batch(seed, size=16):
    return random_batch(size, SHAPE, BYTE, 3, np.random.default_rng(seed))


def teach(learner, steps):
    """Queues every update before it asks for any result."""
    pending = [learner.learn(batch(step, learner.settings.learning.batch_size), step) for step in steps]
    return np.array([wait().errors for wait in pending])


def assert_alike(one, other):
    exact = one.device.type == "cpu"  # a GPU's scatter adds in any order, and bfloat16 magnifies that
    tolerance = 0 if exact else 1e-5 if one.precision == torch.float32 else 5e-4
    for part in ("online", "target"):
        for name, weights in one.state_dict()[part].items():
            assert np.abs(weights - other.state_dict()[part][name]).mean() <= tolerance, (part, name)


@pytest.mark.parametrize("changes", VARIANTS)
def test_graphs_follow_the_plain_path_through_noise_schedules_and_target_copies(device, changes):
    graphed, plain = agent(device, **changes), agent(device, cuda_graphs=False, **changes)
    assert (type(graphed.engine), type(plain.engine)) == (engines.Graphed, engines.Plain)
    np.testing.assert_equal(graphed.state_dict(), plain.state_dict())  # recording taught it nothing
    assert teach(graphed, range(8)) == pytest.approx(teach(plain, range(8)), rel=1e-2, abs=1e-2)
    assert_alike(graphed, plain)


def test_each_replay_has_fresh_noise(device):
    learner = agent(device, learning__rate=1e-30, agent__noise_sigma=5, agent__epsilon_start=0, agent__epsilon_end=0)
    first, second = (learner.learn(batch(0), 0)().errors for _ in range(2))
    assert not np.isclose(first, second).any()
    assert len({learner.act(batch(0).observations[:1], 10**6).item() for _ in range(30)}) > 1


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_restored_agent_learns_and_acts_as_if_it_had_not_stopped(device, precision):
    kept, restored = agent(device, precision=precision), agent(device, precision=precision, seed=1)
    teach(kept, range(5))
    restored.load_state_dict(unpack(pack({}, kept.state_dict()), "")[1])
    for seed in range(10):
        observations = batch(seed, 4).observations
        wanted = engines.Plain(kept.update).best_actions(seed, observations)
        assert (restored.engine.best_actions(seed, observations) == wanted).all()
    teach(kept, range(5, 9))
    teach(restored, range(5, 9))
    assert_alike(kept, restored)


def test_acting_is_one_round_of_updates_behind(device):
    learner = agent(device, agent__noisy=False, agent__distributional=False, learning__rate=0.03)
    observations, acted, before = batch(0, 3).observations, [], []
    for turn in range(6):
        before.append(learner.online.play(observations))
        lesson = batch(0)._replace(actions=np.arange(16) % 3, discounts=np.zeros(16, np.float32))
        for _ in range(6):
            learner.learn(lesson._replace(returns=np.float32(lesson.actions == turn % 3) * 10 - 5), 0)
        acted.append(learner.engine.best_actions(0, observations))
    np.testing.assert_equal(acted, before)
    assert len(np.unique(before)) > 1


def test_a_batch_of_another_size_is_learnt_whole(device):
    graphed, plain = agent(device), agent(device, cuda_graphs=False)
    for size in (16, 5, 20, 16):
        assert len(graphed.learn(batch(size, size), 0)().errors) == size
        plain.learn(batch(size, size), 0)
    assert_alike(graphed, plain)


def test_a_loss_that_is_not_finite_is_reported_late_but_never_reaches_the_weights(device):
    learner = agent(device)
    before = learner.weights()
    wait = learner.learn(batch(0)._replace(returns=np.full(16, np.nan, np.float32)), 0)
    np.testing.assert_equal(learner.weights(), before)
    with pytest.raises(DivergedError):
        wait()


def test_a_run_takes_every_result_and_resumes_on_the_plain_path(device):
    settings, results, counter = tiny("quick", device=device, steps=300), [], Callback()
    counter.on_iteration = lambda trainer: results.append((trainer.agent.updates, len(trainer.learned)))
    with Trainer(settings, "run", [counter]) as trainer:
        trainer.train()
    updates, taken = np.array(results).T
    assert (updates - taken.cumsum()).max() == engines.Graphed.lag
    assert taken.sum() == updates[-1] == 25
    assert trainer.replay.top_priority > 1
    with Trainer(settings.changed({"cuda_graphs": False, "precision": "bf16", "steps": 340}), "run") as resumed:
        np.testing.assert_equal(resumed.agent.weights(), trainer.agent.weights())
        assert resumed.train().summary["status"] == "finished"


def test_a_run_that_a_callback_stops_leaves_no_result_behind(device):
    taken, counter = [], Callback()
    counter.on_iteration = lambda trainer: taken.extend(trainer.learned)
    with Trainer(tiny("quick", device=device), "run", [At(240, Trainer.stop), counter]) as trainer:
        trainer.train()
    assert len(taken) == trainer.agent.updates == 17


def test_it_plays_with_what_it_learnt_from_batches(device):
    given = random_batch(16, (1, 42, 42, 3), BYTE, 6, np.random.default_rng(0))
    experience = given.observations, given.actions, given.returns, given.next_observations, np.zeros(16)
    with Trainer(tiny("quick", device=device), "run") as trainer:
        trainer.learn([experience] * 3)
        trainer.train(4)
        assert torch.equal(trainer.agent.engine.actor.head.weight, trainer.agent.online.head.weight)


@pytest.mark.parametrize("changes", VARIANTS)
def test_the_update_traces_as_one_graph_without_a_value_in_sight(changes):
    learner = agent("cpu", **changes)
    inputs = [learner.engine.learning_noise, torch.ones(1), *map(torch.tensor, batch(0))]
    graph = make_fx(learner.update, tracing_mode="fake", _allow_non_fake_inputs=True)(*inputs)
    called = {str(node.target) for node in graph.graph.nodes}
    assert any("convolution_backward" in name for name in called) and any("fused_adam" in name for name in called)
    assert not any("_local_scalar_dense" in name for name in called)


@pytest.mark.parametrize(
    "changes", [*VARIANTS, {"precision": "auto"}, {"precision": "bf16", "agent__encoder": "impala"}]
)
def test_a_sound_fast_path_passes_the_proof(device, changes):
    assert difference(tiny("quick", device=device, agent__memory_steps=4, **changes), SHAPE, BYTE, 3) is None


def stale_noise(monkeypatch):
    monkeypatch.setattr(engines.Graphed, "_draw", lambda _, noise, seed: noise.fill_(1))


def stale_batches(monkeypatch):
    call = engines._Graph.__call__
    monkeypatch.setattr(engines._Graph, "__call__", lambda self, new: call(self, vars(self).setdefault("first", new)))


def waits_for_the_gpu(monkeypatch):
    monkeypatch.setattr(Update, "refresh", lambda self: self.weights[0].sum().item())


def stale_actor(monkeypatch):
    monkeypatch.setattr(engines.Graphed, "_catch_up", lambda _: None)


def doubled_rate(monkeypatch):
    learn = engines.Graphed.learn
    monkeypatch.setattr(engines.Graphed, "learn", lambda self, seed, rate, batch: learn(self, seed, 2 * rate, batch))


def shuffled_priorities(monkeypatch):
    learn = engines.Graphed.learn

    def shuffled(*call):
        result = learn(*call)()
        return lambda: np.concatenate([result[:3], result[:2:-1]])

    monkeypatch.setattr(engines.Graphed, "learn", shuffled)


@pytest.mark.parametrize(
    "fault", [stale_noise, stale_batches, stale_actor, doubled_rate, shuffled_priorities, waits_for_the_gpu]
)
def test_a_faulty_fast_path_is_reported_and_not_used(fault, monkeypatch, capsys):
    graphs_on_cpu.install(monkeypatch)
    settings = tiny("quick", device="cpu", agent__layer_norm=False)  # so its errors are nearly equal at first
    assert doctor(settings) and "ok   fast path" in capsys.readouterr().out
    fault(monkeypatch)
    assert doctor(settings) and "warn fast path" in capsys.readouterr().out
    with Trainer(settings, "run") as trainer:
        assert (type(trainer.agent.engine), trainer.agent.precision) == (engines.Plain, torch.float32)
    assert "plain" in capsys.readouterr().err
