import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest

from otc_agents.envs.unity.build import find_player
from otc_agents.envs.unity.link import PlayerError
from otc_agents.errors import InputError
from tests.support import stand_in
from tests.support.scripted_player import ScriptedPlayer

REAL, PRACTICE = "otc_agents:ObstacleTower-v0", "otc_agents:PracticeTower-v0"
pytestmark = pytest.mark.usefixtures("no_player_is_left")


@pytest.fixture
def no_player_is_left():
    yield
    assert [child for child in psutil.Process().children() if "--mlagents-port" in child.cmdline()] == []


def test_episodes_arrive_exactly_as_the_game_played_them(build, monkeypatch):
    """Through climbs, keys, and both ways in which the player announces a death."""
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    practice = gymnasium.make(PRACTICE).unwrapped
    with gymnasium.make(REAL, build=build) as real:
        for seed, jumps in enumerate([False, False, True, False]):
            options = {"starting-floor": 5, "total-floors": 7}
            np.testing.assert_equal(real.reset(seed=seed, options=options), practice.reset(seed=seed, options=options))
            player, over = ScriptedPlayer(practice.towers.games.games[0], jumps=jumps), False
            while not over:
                action = player.act()
                (picture, reward, over, *rest), expected = real.step(action), practice.step(action)
                np.testing.assert_equal([picture, over, *rest], [expected[0], *expected[2:]])
                assert reward == pytest.approx(expected[1])
            assert rest[1]["current_floor"] == (7 if jumps else 5)


def test_every_reset_sends_every_parameter_and_a_chosen_seed(build, monkeypatch):
    monkeypatch.setenv("STAND_IN_RESETS", "resets")
    with gymnasium.make(REAL, build=build) as env:
        env.reset(options={"lighting-type": 2, "train-mode": 0, "tower-seed": 99_999})
        env.reset()
    first, second = map(json.loads, Path("resets").read_text().splitlines())
    assert all(0 <= reset.pop("tower-seed") <= 99_998 for reset in (first, second))
    ones = "dense-reward train-mode lighting-type visual-theme agent-perspective".split()  # noqa: SIM905
    ones += [f"use-{theme}" for theme in ("ancient", "moorish", "industrial", "modern", "future")]
    twos = [f"allowed-{what}" for what in ("rooms", "modules", "floors")]
    rest = {"starting-floor": 0, "total-floors": 100, "default-theme": 0, "time-scale": 20}
    assert second == dict.fromkeys(ones, 1) | dict.fromkeys(twos, 2) | rest
    assert first == second | {"lighting-type": 2, "train-mode": 0, "time-scale": 1}


def test_the_tower_can_grow_again(build):
    with gymnasium.make(REAL, build=build, config={"tower-seed": 1}) as env:
        env.reset(options={"total-floors": 2})
        assert env.reset(options={"starting-floor": 50})[1]["current_floor"] == 50


def test_an_interrupted_step_does_not_make_later_answers_late(build):
    with gymnasium.make(REAL, build=build) as env:
        env.reset()
        env.unwrapped.towers.games.players[0].order_step([0, 0, 0, 0])  # and its answer is never read
        assert [env.reset()[1]["time_remaining"], env.step(0)[4]["time_remaining"]] == [3000, 2995]


def test_players_of_168_pixels_run_side_by_side_on_loopback_alone(build, monkeypatch):
    monkeypatch.setenv("STAND_IN_SIZE", "168")
    envs = gymnasium.make_vec(REAL, num_envs=2, build=build.parent.parent)
    envs.reset(seed=0)
    assert envs.step(np.array([18, 6]))[0].shape == (2, 84, 84, 3)
    ports = {player.link.port for player in envs.unwrapped.towers.games.players.values()}
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    envs.close()
    assert len(ports) == 2
    assert {address.ip.removeprefix("::ffff:") for address in listening if address.port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("STAND_IN_FAULT", "crash:2", "(?s)exited with status 1.*Segmentation fault"),
        ("STAND_IN_FAULT", "hang:2", "(?s)did not answer.*Waiting for a lock"),
        ("STAND_IN_BEHAVIOUR", "3DBall?team=0", "3DBall"),
        ("STAND_IN_API", "0.15.0", "0.15.0"),
    ],
)
def test_a_player_that_fails_is_ended_and_its_cause_named(build, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    env = gymnasium.make(REAL, build=build)
    with pytest.raises(PlayerError, match=message):
        env.reset()
        env.step(0)
        env.unwrapped.towers.games.players[0].link.timeout_seconds = 2
        env.step(0)


def test_a_script_that_forgets_to_close_still_ends_with_its_player(build):
    script = f"""
import gymnasium
env = gymnasium.make({REAL!r}, build={str(build)!r})
env.reset()
print(env.unwrapped.towers.games.players[0].link.process.pid)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, timeout=120)
    assert not psutil.pid_exists(int(done.stdout))


def test_a_build_that_cannot_run_is_refused_with_the_remedy(build):
    with pytest.raises(InputError, match="not one player"):
        find_player("nowhere")
    build.chmod(0o644)
    with pytest.raises(InputError, match="chmod"):
        find_player(build)


def test_the_stand_in_satisfies_unitys_own_client(tmp_path, monkeypatch):
    """So our player and our stand-in do not merely share a mistake about the protocol."""
    from grpc._server import _Server
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

    # That client would listen on every interface, on a fixed port.
    bind, ports = _Server.add_insecure_port, []
    monkeypatch.setattr(_Server, "add_insecure_port", lambda server, _: ports.append(bind(server, "127.0.0.1:0")))
    monkeypatch.setattr(UnityEnvironment, "_executable_args", lambda _: ["--mlagents-port", str(ports[0])])
    parameters = EnvironmentParametersChannel()
    parameters.set_float_parameter("tower-seed", 3)
    unity = UnityEnvironment(str(stand_in.install(tmp_path)), base_port=0, side_channels=[parameters])
    practice = gymnasium.make(PRACTICE, config={"tower-seed": 3})
    try:
        unity.reset()
        practice.reset()
        ((behaviour, spec),) = unity.behavior_specs.items()
        assert spec.action_spec.discrete_branches == (3, 3, 2, 3)
        unity.set_actions(behaviour, ActionTuple(discrete=np.array([[1, 2, 0, 1]])))
        unity.step()
        picture, status = unity.get_steps(behaviour)[0].obs
    finally:
        unity.close()
    assert np.array_equal((picture[0, 10:] * 255).round(), practice.step(18 + 12 + 1)[0][10:])
    assert status.tolist() == [[1, 0, 0, 0, 0, 0, 2995, 0]]
