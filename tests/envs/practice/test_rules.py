import hashlib
import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from otc_agents.envs.practice import world
from tests.support.practice import Game
from tests.support.scripted_player import SIDES, ScriptedPlayer, centre, flat_action, spot_of

RECORDINGS = json.loads(Path(__file__).with_name("recordings.json").read_text())
STAND, FORWARD = flat_action(), flat_action(move=1)


def replay(config, actions):
    env = gymnasium.make("otc_agents:PracticeTower-v0", config=config)
    pixels = hashlib.sha256(env.reset()[0].tobytes())
    rewards = {}
    for step, action in enumerate(bytes.fromhex(actions)):
        picture, reward, over, _, info = env.step(action)
        pixels.update(picture.tobytes())
        if reward:
            rewards[str(step)] = round(reward, 6)
    return {"rewards": rewards, "over": over, "info": info, "pixels": pixels.hexdigest()}


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_rules_and_the_pictures_are_as_recorded(name):
    """Scores compare only under one set of rules. A change that fails here is a new PracticeTower version."""
    recording = RECORDINGS[name]
    assert replay(recording["config"], recording["actions"]) == recording["outcome"]


def put(game, spot):
    game.state["position"][:2] = centre(spot)


def test_the_clock_runs_out_after_600_steps():
    game = Game(0)
    game.play(lambda: STAND)
    assert (len(game.rewards), game.state["time"], sum(game.rewards)) == (600, 0, 0)


def test_a_floor_gives_one_and_1000_of_time():
    game = Game(0)
    game.play(ScriptedPlayer(game.state).act, until_floor=1)
    assert sum(game.rewards) == game.rewards[-1] == 1
    assert game.state["time"] == 3000 - 5 * len(game.rewards) + 1000


def test_an_orb_gives_500_of_time_and_no_reward():
    game = next(game for game in (Game(seed, 1) for seed in range(50)) if game.count(world.ORB))
    put(game, game.find(world.ORB))
    game.step(STAND)
    game.step(STAND)
    assert (game.state["time"], sum(game.rewards)) == (3490, 0)


@pytest.mark.parametrize(("dense", "total"), [(1, 1.3), (0, 1)])
def test_keys_and_doors_give_a_tenth_each_if_reward_is_dense(dense, total):
    game = Game(0, 5, dense_reward=dense)  # a plain door, a key and a locked door
    game.play(ScriptedPlayer(game.state).act, until_floor=6)
    assert sum(game.rewards) == pytest.approx(total)


def test_keys_are_cleared_on_each_floor():
    game = Game(0)
    game.state["keys"] = 2
    game.play(ScriptedPlayer(game.state).act, until_floor=1)
    assert game.state["keys"] == 0


def test_a_lever_door_takes_its_tenth_back_when_it_shuts():
    game = Game(0, 40)
    start = spot_of(game.state["position"])
    put(game, game.find(world.LEVER))
    game.step(STAND)
    put(game, start)
    game.play(lambda: STAND)
    assert {step: reward for step, reward in enumerate(game.rewards) if reward} == {0: 0.1, 80: -0.1}


def test_a_burner_kills_only_while_lit():
    game = next(game for game in (Game(seed, 30) for seed in range(50)) if game.count(world.BURNER))
    put(game, game.find(world.BURNER))
    game.play(lambda: STAND)
    assert len(game.rewards) == 20


def test_the_top_floor_ends_the_episode():
    game = Game(0, total_floors=2)
    assert game.play(ScriptedPlayer(game.state).act) == 2
    assert game.over


@pytest.mark.parametrize(
    ("action", "forward", "right"),
    [(FORWARD, 0.6, 0), (flat_action(move=2), -0.6, 0), (flat_action(strafe=1), 0, 0.6), (2, 0, -0.6)],
)
def test_walking_is_6_metres_a_second(action, forward, right):
    game = Game(0)
    put(game, np.argwhere(game.state["tiles"] == world.FLOOR).mean(axis=0))
    game.state["heading"] = 0
    for _ in range(5):
        before = game.state["position"].copy()
        game.step(action)
    assert game.state["position"] - before == pytest.approx([forward, right, 0], abs=1e-3)


def test_turning_right_moves_the_picture_left_by_18_degrees():
    game = Game(0)
    exit_x, exit_y = centre(game.find(world.EXIT)) - game.state["position"][:2]
    game.state["heading"] = round(math.atan2(exit_y, exit_x) / math.tau * 100) % 100

    def bearing_of_the_exit():
        red, _, blue = game.picture().astype(int).transpose(2, 0, 1)
        return math.degrees(math.atan((np.nonzero(red - blue > 120)[1].mean() - 41.5) / 42))

    before = bearing_of_the_exit()
    game.step(flat_action(camera=2))
    assert bearing_of_the_exit() - before == pytest.approx(-18, abs=2)


class WallFollower(ScriptedPlayer):
    """Keeps its left hand on the wall without ever missing a door, but is blind to obstacles."""

    target, side, touching = None, 0, False

    def act(self):
        self.at = self.game["position"][:2]
        if self.floor != self.game["floor"]:
            self.floor, self.target, self.touching = int(self.game["floor"]), spot_of(self.at), False
        if math.dist(self.at, centre(self.target)) < 0.8:
            for turn in (-1, 0, 1, 2) if self.touching else (0, 1, 2):
                side = (self.side + turn) % 4
                step = tuple(np.add(self.target, SIDES[side]))
                if self.game["tiles"][step] != world.WALL:
                    break
                self.touching = True
            self.target, self.side = step, side
        return self.walk_to(centre(self.target), jump=self.jumps)


def mean_floor(player, episodes):
    """`player` takes a game's state, and returns the function that acts in it."""
    games = [Game(seed) for seed in range(episodes)]
    return np.mean([game.play(player(game.state)) for game in games])


def test_a_random_player_averages_at_most_half_a_floor():
    rng = np.random.default_rng(0)
    assert mean_floor(lambda _: lambda: rng.integers(54), episodes=200) <= 0.5


def test_running_and_jumping_stays_under_three_floors():
    rng = np.random.default_rng(0)
    assert mean_floor(lambda _: lambda: flat_action(move=1, jump=1), episodes=50) < 3
    assert mean_floor(lambda _: lambda: flat_action(move=1, camera=rng.integers(3), jump=1), episodes=50) < 3


@pytest.mark.parametrize("jump", [0, 1])
def test_following_the_wall_finds_doors_but_stays_under_three_floors(jump):
    assert 1.5 < mean_floor(lambda state: WallFollower(state, jumps=jump).act, episodes=100) < 3
