import gymnasium
import numpy as np
import pytest

from otc_agents.envs.pools import make_pool
from otc_agents.errors import InputError
from tests.support.toys import tiny


def pool(preset="quick", **changes):
    return make_pool(tiny(preset, **changes).env, np.random.default_rng(0))


def test_frame_skip_and_the_six_actions_equal_holding_the_official_ones():
    towers = pool(env__frame_skip=3, env__frame_size=84, env__tower__starting_floor=2)
    env = gymnasium.make("otc_agents:PracticeTower-v0", config={"tower-seed": 4, "starting-floor": 2})
    lane, rng, over = np.array([2]), np.random.default_rng(0), False
    assert np.array_equal(towers.reset(lane, [4])[0], env.reset()[0])
    while not over:
        action, total = rng.integers(6), 0
        for _ in range(3):
            if not over:
                picture, reward, over, _, info = env.step([6, 12, 18, 24, 30, 21][action])
                total += reward
        np.testing.assert_equal(
            [part[0] for part in towers.step(lane, np.array([action]))],
            [2, picture, total, over, False, info["current_floor"], info["time_remaining"], info["total_keys"]],
        )


@pytest.mark.parametrize("grey", [True, False])
def test_each_frame_is_shrunk_by_itself(grey):
    lanes, seeds = np.arange(4), [1, 2, 3, 4]
    full = pool(env__frame_size=84).reset(lanes, seeds)
    expected = full.reshape(4, 42, 2, 42, 2, 3).mean(axis=(2, 4))
    expected = expected @ [[0.299], [0.587], [0.114]] if grey else expected
    np.testing.assert_allclose(pool(env__frame_size=42, env__grey=grey).reset(lanes, seeds), expected, atol=1.5)


def test_frame_skip_stops_at_an_episodes_end_elsewhere_too():
    counter, lane = pool("control", env__id="Counter-v0", env__frame_skip=3), np.array([0])
    counter.reset(lane)
    outcomes = [counter.step(lane, np.array([1])) for _ in range(2)]
    assert [(each.rewards[0], each.terminated[0]) for each in outcomes] == [(1 + 2 + 3, False), (4 + 5, True)]
    assert outcomes[1].frames.tolist() == [[1, 5, 2]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("CartPol-v1", "CartPole"),
        ("PracticeTowr-v0", "PracticeTower"),
        ("no_such_module:Game-v0", "no_such_module"),
        ("Pendulum-v1", "Discrete"),
        ("FrozenLake-v1", "flat vector"),
    ],
)
def test_environments_that_cannot_be_played_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        pool(env__id=name)
