import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otc_agents import Settings
from otc_agents.agent import memory
from otc_agents.agent.augment import augment
from otc_agents.agent.proof import random_batch
from otc_agents.envs.pools import make_pool
from otc_agents.envs.practice import world
from otc_agents.envs.towers import ACTION_SETS, mirror_images
from otc_agents.settings.ingredients import AugmentSettings

BYTE, SWAPPED = np.dtype(np.uint8), np.array([1, 0, 2])


def pair(shape, seed=0, dtype=BYTE):
    return [random_batch(40, shape, dtype, 3, np.random.default_rng(seed)) for _ in range(2)]


@given(st.integers(1, 4), st.integers(0, 3), st.sampled_from([1, 3]), st.integers(0, 99))
def test_a_shift_is_a_crop_of_the_padded_scene_and_the_same_for_a_whole_stack(shift, bar, channels, seed):
    before, after = pair((2, 12, 12, channels), seed)
    augment(after, AugmentSettings(shift=shift), bar, SWAPPED, np.random.default_rng(seed))
    crops, seen = [(y, x) for y in range(2 * shift + 1) for x in range(2 * shift + 1)], set()
    for part in ("observations", "next_observations"):
        for old, new in zip(getattr(before, part), getattr(after, part), strict=True):
            padded = np.pad(old[:, bar:], [(0, 0), (shift, shift), (shift, shift), (0, 0)], "edge")
            [crop] = [(y, x) for y, x in crops if (padded[:, y : y + 12 - bar, x : x + 12] == new[:, bar:]).all()]
            seen.add(crop)
            assert (old[:, :bar] == new[:, :bar]).all()
    assert {y for y, _ in seen} >= {0, 2 * shift} <= {x for _, x in seen}
    assert (before.actions == after.actions).all()


def test_a_mirrored_step_has_both_scenes_its_action_and_its_memory_swapped_but_not_its_bar():
    before, after = pair((2, 8 + memory.ROWS, 8, 3))
    for batch in (before, after):
        batch.observations[:, :, -2] %= 4
        batch.next_observations[:, :, -2] %= 4
    augment(after, AugmentSettings(mirror=True), 2, SWAPPED, np.random.default_rng(0))
    flipped = (before.observations != after.observations).any(axis=(1, 2, 3, 4))
    assert 10 < flipped.sum() < 30
    assert (after.actions == np.where(flipped, SWAPPED[before.actions], before.actions)).all()
    for part in ("observations", "next_observations"):
        wanted = getattr(before, part)
        wanted[flipped, :, 2:8] = wanted[flipped, :, 2:8, ::-1]
        wanted[flipped, :, -2, :, 0] = np.array([0, 2, 1, 3])[wanted[flipped, :, -2, :, 0]]
        assert (getattr(after, part) == wanted).all()


@pytest.mark.parametrize(
    ("shape", "dtype", "shift"), [((1, 8, 8, 1), BYTE, 0), ((2, 5), np.dtype(np.float32), 2)], ids=["unknown", "flat"]
)
def test_other_games_are_not_mirrored_and_flat_vectors_not_shifted(shape, dtype, shift):
    before, after = pair(shape, dtype=dtype)
    augment(after, AugmentSettings(mirror=True, shift=shift), 0, None, np.random.default_rng(0))
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("actions", ACTION_SETS)
def test_an_actions_mirror_image_takes_the_mirrored_path_in_the_game(actions):
    mirrored = mirror_images(ACTION_SETS[actions])
    count = len(mirrored)
    pool = make_pool(Settings(env={"actions": actions, "count": count}).env, np.random.default_rng(0))
    lanes, games = np.arange(count), pool.towers.games.games
    pool.reset(lanes, [0] * count)
    games["tiles"][:, 1:-1, 1:-1] = world.FLOOR  # the camera needs the outer walls
    games["position"], games["heading"] = (50, 50, 0), 0
    pool.step(lanes, lanes)
    moved = games["position"] - (50, 50, 0)
    assert moved[mirrored] == pytest.approx(moved * (1, -1, 1))
    assert (games["heading"][mirrored] == -games["heading"] % world.HEADINGS).all()


@pytest.mark.parametrize("size", [36, 42, 64, 84])
def test_the_spared_rows_hold_the_whole_status_bar(size):
    pool = make_pool(Settings(env={"frame_size": size, "count": 2}).env, np.random.default_rng(0))
    lanes, games = np.arange(2), pool.towers.games.games
    pool.reset(lanes, [0, 0])
    games["time"][1], games["keys"][1] = 9000, 3
    one, other = pool.step(lanes, np.zeros(2, int)).frames.astype(int)
    assert np.flatnonzero((abs(one - other) > 16).any(axis=(1, 2))).max() == pool.bar_rows - 1
