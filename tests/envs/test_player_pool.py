"""The supervised players, through the training loop."""

import collections
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

from otc_agents import Callback, Run, Trainer
from otc_agents.envs.player_pool import Health
from otc_agents.envs.pools import make_pool
from otc_agents.envs.unity.build import install
from otc_agents.envs.unity.link import PlayerError
from otc_agents.training.checks import Checks
from otc_agents.training.trials import evaluation_pool, play
from tests.support import stand_in
from tests.support.toys import tiny_real
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def no_trial_player(monkeypatch):
    """It would meet the faults that are meant for training."""
    monkeypatch.setattr(Checks, "player", lambda _: "")


class Each(Callback):
    def __init__(self, action):
        self.on_iteration = action


def player(trainer, lane):
    return trainer.pool.games.players[lane]


def assert_the_replay_is_true(trainer):
    """Plays each episode in it again on the practice tower. Returns their lengths."""
    replay, lane = trainer.replay, np.zeros(1, int)
    practice = make_pool(trainer.settings.changed({"env.id": "PracticeTower-v0", "env.build": None}).env, None)
    lengths, records = [], replay.columns
    for here in np.flatnonzero(records["previous"][: replay.added] == -1):
        assert np.array_equal(practice.reset(lane)[0], records["frames"][here])
        lengths.append(0)
        while (here := replay.following[here]) != -1:
            outcome = practice.step(lane, records["actions"][[here]])
            assert np.array_equal(outcome.frames[0], records["frames"][here])
            assert outcome.terminated[0] == records["terminated"][here]
            assert outcome.rewards[0] == pytest.approx(records["rewards"][here])
            lengths[-1] += 1
    assert sum(lengths) == trainer.steps
    return lengths


def test_a_stalled_player_holds_up_nobody_and_the_replay_stays_true(build):
    def stall_lane_0(trainer):
        if trainer.playing.lengths[0] == 3 and not stalled:
            stalled.append(psutil.Process(player(trainer, 0).link.child.process.pid))
            stalled[0].suspend()

    stalled, settings = [], tiny_real(build, steps=3000, replay__capacity=4000, env__tower__tower_seed=3)
    with Trainer(settings.changed({"env.timeout_seconds": 600}), "run", [Each(stall_lane_0)]) as trainer:
        while not stalled:
            trainer.train(500)
        trainer.train(300)
        assert trainer.playing.lengths[0] <= 4
        stalled[0].resume()
        trainer.train(200)
        assert trainer.playing.lengths[0] > 4 and trainer.pool.replaced == 0
        assert_the_replay_is_true(trainer)


def test_players_step_while_the_learner_learns(build):
    with Trainer(tiny_real(build, env__count=1, env__frame_skip=3, steps=120), "run") as trainer:
        update, seen = trainer.agent.learn, []

        def update_once_the_player_has_moved(*arguments):
            wait_until(lambda: player(trainer, 0)._steps == 3 * (trainer.steps + 1))
            seen.append(trainer.steps)
            return update(*arguments)

        trainer.agent.learn = update_once_the_player_has_moved
        trainer.train()
    assert seen == [108, 116]


@pytest.mark.parametrize("fault", ["crash", "noise", "hang"])
def test_a_failed_player_is_replaced_for_one_truncated_episode(build, monkeypatch, capsys, fault):
    def impatient_once_started(trainer):
        if trainer.steps == 1:
            player(trainer, 0).link.timeout_seconds = 3

    monkeypatch.setenv("STAND_IN_FAULT", f"{fault}:41")
    monkeypatch.setenv("STAND_IN_FAULT_ONCE", "struck")
    settings = tiny_real(build, env__count=1, steps=50, env__tower__tower_seed=3)
    with Trainer(settings, "run", [Each(impatient_once_started)]) as trainer:
        run = trainer.train()
        assert assert_the_replay_is_true(trainer) == [20, 30]
        ids, batch = trainer.replay.sample(500, 1, np.random.default_rng(0))
    assert set(range(20)) <= set(ids) and (batch.discounts > 0).all()  # all of it is learnt from, and not as a death
    assert (run.training["players_replaced"].sum(), run.training["episodes"].sum()) == (1, 0)
    assert capsys.readouterr().err.count("Replacing it") == 1


def test_a_player_that_leaks_is_replaced_between_episodes_or_else_in_one(build, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "leak:1")
    pool, lane = make_pool(tiny_real(build, env__max_growth_mb=150).env, np.random.default_rng(0)), np.zeros(1, int)
    for steps, replaced in [(20, 0), (30, 1), (0, 1)]:  # 2 MB each
        pool.reset(lane)
        for _ in range(steps):
            pool.step(lane, lane)
        pool.reset(lane)
        assert pool.replaced == replaced
    with pytest.raises(PlayerError, match="max_growth_mb=150"):
        for _ in range(100):
            pool.step(lane, lane)
    pool.close()


def test_when_players_keep_dying_the_run_saves_and_stops_with_the_cause(build, monkeypatch):
    def spoil(trainer):
        if trainer.steps == 150 and "STAND_IN_FAULT" not in os.environ:
            build.write_text("#!/bin/sh\necho The disk is on fire; exit 3")
            monkeypatch.setenv("STAND_IN_FAULT", "spoilt")
            player(trainer, 0).link.child.process.kill()

    with (
        pytest.raises(PlayerError, match=r"(?s)keep failing.*status 3.*disk is on fire"),
        Trainer(tiny_real(build, env__count=1), "run", [Each(spoil)]) as trainer,
    ):
        trainer.train()
    summary = Run("run").summary
    assert summary["status"] == "failed" and "on fire" in summary["error"] and summary["checkpoint_step"] >= 150


@pytest.mark.parametrize(("played", "hopeless"), [(20, True), (130, False)])
def test_players_that_lose_more_time_than_they_play_are_given_up(played, hopeless):
    health = Health(timeout_seconds=60)
    for life in range(20):
        health.steps = 800
        health.lose_time(start=life * (played + 60), stop=life * (played + 60) + 60)
        health.fail()
    assert health.hopeless == hopeless


def test_an_evaluated_episode_that_loses_its_player_is_played_again(build, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "crash:15")
    monkeypatch.setenv("STAND_IN_FAULT_ONCE", "struck")
    settings = tiny_real(build)
    with Trainer(settings, "run") as trainer:
        pool = evaluation_pool(settings, 3)
        episodes = play(trainer.agent.online, settings, pool, [1001, 1002, 1003])
        pool.close()
    assert {trial.seed: trial.episode.length for trial in episodes} == {1001: 30, 1002: 30, 1003: 30}
    assert pool.replaced == 1


def test_a_seed_that_always_crashes_the_game_is_not_tried_for_ever(build, monkeypatch, capsys):
    monkeypatch.setenv("STAND_IN_FAULT", "crash:41")
    settings = tiny_real(build, steps=4, env__count=1, evaluation__validation_episodes=1)
    with Trainer(settings, "run") as trainer:
        assert trainer.train().validation[["mean_length", "players_replaced"]].values.tolist() == [[20, 3]]
    assert "scored as far as it got" in capsys.readouterr().err


def test_validation_keeps_to_the_build_that_training_began_with(build):
    install(str(build), None)
    with Trainer(tiny_real(None, steps=4, env__count=1), "run") as trainer:
        install(shutil.which("false"), None)
        assert trainer.train().summary["status"] == "finished"


def test_a_signal_does_not_wait_for_a_hung_player(build, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", "hang:21")
    monkeypatch.setenv("STAND_IN_FAULTS", "faults")
    stop = Each(lambda _: Path("faults").exists() and signal.raise_signal(signal.SIGTERM))
    settings = tiny_real(build, env__count=1, env__timeout_seconds=86_400)
    with pytest.raises(SystemExit, match="143"), Trainer(settings, "run", [stop]) as trainer:
        trainer.train()
    assert Run("run").summary["checkpoint_step"] == 10


def test_two_runs_on_one_machine_do_not_collide(build):
    settings = tiny_real(build, env__count=1, evaluation__validation_episodes=1, env__tower__tower_seed=3)
    with Trainer(settings, "a") as first, Trainer(settings.changed({"env.tower.tower_seed": 4}), "b") as second:
        for trainer in (first, second, first):
            trainer.train(30)
        assert [assert_the_replay_is_true(each) for each in (first, second)] == [[60], [30]]


@pytest.mark.system
def test_a_soak_of_hangs_crashes_and_garbled_messages(build, monkeypatch):
    def take_stock(trainer):
        if trainer.steps // 500 > len(stock):
            stock.append([us.memory_info().rss / 1e6, us.num_fds(), us.num_threads(), len(us.children())])

    monkeypatch.setenv("STAND_IN_FAULT_RATE", "0.01")
    monkeypatch.setenv("STAND_IN_FAULTS", "faults")
    us, stock = psutil.Process(), []
    settings = tiny_real(
        build,
        steps=8000,
        env__count=4,
        env__frame_skip=1,
        env__timeout_seconds=12,
        env__tower__tower_seed=3,
        replay__capacity=8500,
        env__grey=True,
    )
    with Trainer(settings, "run", [Each(take_stock)]) as trainer:
        run = trainer.train()
        assert_the_replay_is_true(trainer)
    faults = collections.Counter(Path("faults").read_text().split())
    print(faults, stock, sep="\n")
    assert (run.summary["status"], run.summary["steps"]) == ("finished", 8000)
    assert faults.total() >= 50 and {"hang", "crash"} <= faults.keys() and faults.keys() & set(stand_in.GARBLES)
    assert run.training["players_replaced"].sum() + run.validation["players_replaced"].sum() >= faults.total() - 4
    assert (np.max(stock[-4:], axis=0) - np.max(stock[1:5], axis=0) < [40, 12, 8, 4]).all()  # 15 MB of it is replay
    assert us.children() == []
