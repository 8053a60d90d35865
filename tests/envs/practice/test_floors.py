from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otc_agents.envs.practice import world
from tests.support.practice import Game
from tests.support.scripted_player import ScriptedPlayer

seeds, floors, levels = st.integers(0, 99_998), st.integers(0, 99), st.integers(0, 2)


def climbs(game, **abilities):
    floor = int(game.state["floor"])
    return game.play(ScriptedPlayer(game.state, **abilities).act, until_floor=floor + 1) > floor


def doors(game):
    return int((game.state["tiles"] >= world.DOOR).sum())


def rooms(game):
    """Counted by their corners, which nothing is built on. A room is 5 tiles wide, or 7 from floor 15."""
    pitch = 8 if game.state["floor"] >= 15 else 6
    return int((game.state["tiles"][1::pitch, 1::pitch] != world.WALL).sum())


@given(seeds, floors, levels, levels, levels)
def test_any_floor_can_be_solved_in_time(seed, floor, allowed_rooms, allowed_modules, allowed_floors):
    game = Game(
        seed,
        floor,
        allowed_rooms=allowed_rooms,
        allowed_modules=allowed_modules,
        allowed_floors=allowed_floors,
    )
    assert climbs(game)


def test_the_whole_tower_can_be_climbed_on_one_clock():
    game = Game(seed=7)
    assert game.play(ScriptedPlayer(game.state, takes_orbs=True).act) == 100
    assert game.over


@pytest.mark.system
@pytest.mark.parametrize("seed", range(1001, 1011))
def test_every_floor_of_the_first_evaluation_towers_can_be_solved(seed):
    assert [floor for floor in range(100) if not climbs(Game(seed, floor))] == []


@pytest.mark.parametrize("seed", range(12))
def test_pit_floors_need_the_jump(seed):
    assert climbs(Game(seed, 1), jumps=False)
    game = Game(seed, 2)
    assert not climbs(game, jumps=False)
    assert game.state["time"] > 0  # it fell
    assert climbs(Game(seed, 2))


@pytest.mark.parametrize("seed", range(6))
def test_locked_floors_need_the_key(seed):
    game = Game(seed, 5)
    game.state["tiles"][game.find(world.KEY)] = world.FLOOR
    assert not climbs(game)
    assert game.state["time"] <= 0
    assert climbs(Game(seed, 5))


@pytest.mark.parametrize("seed", range(6))
def test_puzzle_floors_need_the_push(seed):
    game = Game(seed, 10)
    assert not climbs(game, pushes=False)
    assert game.state["time"] <= 0
    assert climbs(Game(seed, 10))


@given(seeds, floors)
def test_features_arrive_on_the_real_games_schedule(seed, floor):
    game = Game(seed, floor)
    assert game.count(world.EXIT) == 1
    assert (rooms(game) == 1) == (floor == 0)
    assert bool(game.count(world.PIT)) == (floor >= 2)
    assert game.count(world.KEY) == game.count(world.LOCKED_DOOR) == (floor >= 5) + (floor >= 30)
    assert game.count(world.PLATE) == game.count(world.PUZZLE_DOOR) == (floor >= 10)
    assert game.count(world.LEVER) == game.count(world.LEVER_DOOR) == (floor >= 40)
    assert (rooms(game) > rooms(Game(seed, floor, allowed_floors=0))) == (floor >= 20)


@given(seeds, floors)
def test_the_allowed_parameters_remove_what_they_name(seed, floor):
    assert Game(seed, floor, allowed_rooms=0).state["tiles"].max() <= world.DOOR
    assert Game(seed, floor, allowed_rooms=1).state["tiles"].max() <= world.LOCKED_DOOR
    easy, bare = Game(seed, floor, allowed_modules=1), Game(seed, floor, allowed_modules=0)
    assert easy.count(world.PIT) == easy.count(world.BURNER) == 0
    assert bare.count(world.PIT) == bare.count(world.BURNER) == bare.count(world.HURDLE) == 0
    branching, circling = Game(seed, floor, allowed_floors=1), Game(seed, floor)
    assert doors(branching) == rooms(branching) - 1
    assert (doors(circling) == rooms(circling)) == (floor >= 20 and floor % 2 == 1)


@given(seeds, floors)
def test_a_layout_depends_on_the_seed_and_not_on_the_look(seed, floor):
    plain, fancy = Game(seed, floor), Game(seed, floor, visual_theme=2, lighting_type=2)
    assert np.array_equal(plain.state["tiles"], fancy.state["tiles"])
    assert np.array_equal(plain.state["position"], fancy.state["position"])


def test_seeds_give_different_floors():
    assert len({Game(seed, 7).state["tiles"].tobytes() for seed in range(100)}) == 100


@pytest.mark.parametrize(
    ("floor", "themes"),
    [(9, {0}), (10, {0, 1}), (20, {1}), (30, {1, 2}), (59, {2, 3}), (70, {3, 4}), (80, {4})],
)
def test_themes_follow_in_order_and_mix_for_ten_floors(floor, themes):
    assert {Game(seed, floor).state["theme"] for seed in range(30)} == themes


def test_random_themes_come_from_those_in_use():
    games = [Game(seed, visual_theme=2, use_ancient=0, use_modern=0) for seed in range(40)]
    assert {game.state["theme"] for game in games} == {1, 2, 4}


def test_the_five_themes_look_different():
    pictures = [Game(3, visual_theme=0, default_theme=theme).picture().astype(int) for theme in range(5)]
    assert min(np.abs(one - other).mean() for one, other in combinations(pictures, 2)) > 20


def test_light_varies_as_asked():
    spread = [
        np.std([Game(seed, lighting_type=level).state["tint"] for seed in range(30)], axis=0).mean()
        for level in range(3)
    ]
    assert 0 == spread[0] < spread[1] < spread[2] / 2
