import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otc_agents.agent import sum_tree
from otc_agents.agent.policy import FrameStacks
from otc_agents.agent.replay import Replay, bytes_per_frame
from tests.support.toys import tiny

GAMMA = 0.9
FLOAT = np.dtype(np.float32)


def new_replay(capacity, stack=1, n_step=1, shape=(1,), dtype=FLOAT, **changes):
    chosen = tiny(
        env__count=1,
        learning__batch_size=1,
        replay__capacity=capacity,
        env__frame_stack=stack,
        agent__n_step=n_step,
        agent__gamma=GAMMA,
        **changes,
    )
    return Replay(chosen, shape, dtype)


class Diary:
    """Feeds a replay and keeps whole episodes in plain lists. Each frame shows its own id, plus one."""

    def __init__(self, replay):
        self.replay, self.episodes, self.playing = replay, [], {}

    def frames(self, count):
        return np.arange(count, dtype=FLOAT)[:, None] + self.replay.added + 1

    def play(self, lanes, rng):
        for lane in set(lanes) - set(self.playing):
            self.playing[lane] = {"ids": [*self.replay.begin(self.frames(1))], "steps": [], "end": None}
            self.episodes.append(self.playing[lane])
        actions, rewards = rng.integers(9, size=len(lanes)), rng.normal(size=len(lanes))
        ends = rng.choice(["", "terminated", "truncated"], len(lanes), p=[0.8, 0.1, 0.1])
        previous = np.array([self.playing[lane]["ids"][-1] for lane in lanes])
        ids = self.replay.add(previous, actions, rewards, self.frames(len(lanes)), ends == "terminated")
        self.replay.end(ids[ends != ""])
        for index, lane in enumerate(lanes):
            self.playing[lane]["ids"].append(ids[index])
            self.playing[lane]["steps"].append((actions[index], rewards[index]))
            if ends[index]:
                self.playing.pop(lane)["end"] = ends[index]

    def transitions(self):
        """Every transition that should be sampled, by the id at which it starts."""
        stack, n_step = self.replay.stack, self.replay.n_step
        expected = {}
        for episode in self.episodes:
            ids, steps = episode["ids"], episode["steps"]
            shown = [0] * (stack - 1) + [each + 1 for each in ids]
            for t in range(len(steps)):
                window = steps[t : t + n_step]
                overwritten = ids[max(0, t - stack + 1)] < self.replay.added - self.replay.capacity
                if overwritten or (len(window) < n_step and not episode["end"]):
                    continue
                last = t + len(window)
                terminal = last == len(steps) and episode["end"] == "terminated"
                expected[ids[t]] = [
                    *shown[t : t + stack],
                    window[0][0],
                    sum(GAMMA**k * reward for k, (_, reward) in enumerate(window)),
                    0 if terminal else GAMMA ** len(window),
                    *shown[last : last + stack],
                ]
        return expected


def assert_samples_exactly(replay, expected):
    assert replay.ready == bool(expected)
    if expected:
        ids, batch = replay.sample(4 * replay.capacity, 1, np.random.default_rng(0))
        assert set(ids) == set(expected)
        rows = np.column_stack([part.reshape(len(ids), -1) for part in batch[:5]])
        np.testing.assert_allclose(rows, [expected[each] for each in ids], atol=1e-5)


histories = given(
    stack=st.integers(1, 4),
    n_step=st.integers(1, 5),
    spare=st.integers(0, 30),
    turns=st.lists(st.sets(st.integers(0, 2), min_size=1), min_size=1, max_size=90),
    seed=st.integers(0, 999),
)


@histories
@settings(max_examples=150)
def test_samples_are_exactly_the_true_transitions(stack, n_step, spare, turns, seed):
    """Across episode ends, the write head, and environments that advance unevenly or stall."""
    diary, rng = Diary(new_replay(2 * (stack + n_step) + spare, stack, n_step)), np.random.default_rng(seed)
    for lanes in turns + [{0}] * 40 + turns:
        diary.play(list(lanes), rng)
        if rng.random() < 0.1:
            assert_samples_exactly(diary.replay, diary.transitions())
    assert_samples_exactly(diary.replay, diary.transitions())


@histories
def test_a_restored_replay_carries_on_as_the_same(stack, n_step, spare, turns, seed):
    old, new = (new_replay(2 * (stack + n_step) + spare, stack, n_step) for _ in range(2))
    diary, rng = Diary(old), np.random.default_rng(seed)
    for lanes in turns:
        diary.play(list(lanes), rng)
    new.load_records(old.oldest, old.records(old.oldest, old.added))
    new.load_state_dict(old.state_dict())
    diary.replay = new
    for lanes in turns[:3]:
        diary.play(list(lanes), rng)
        assert_samples_exactly(new, diary.transitions())


def filled(capacity, **changes):
    """One long episode, so that every record but the last starts a transition."""
    replay = new_replay(capacity, **changes)
    ids = replay.begin(np.zeros((1, 1)))
    for _ in range(capacity - 1):
        ids = replay.add(ids, 0, 0, np.zeros((1, 1)), False)
    return replay


@pytest.mark.parametrize("capacity", [5, 8, 13, 100])
def test_frequencies_and_weights_follow_the_priorities_at_any_capacity(capacity):
    replay, rng = filled(capacity), np.random.default_rng(0)
    errors = rng.uniform(0.1, 9, capacity - 1)
    replay.prioritize(np.arange(capacity - 1), errors)
    chances = np.sqrt(errors) / np.sqrt(errors).sum()
    ids = np.concatenate([replay.sample(32, 0, rng)[0] for _ in range(3000)])
    assert np.bincount(ids, minlength=capacity) / len(ids) == pytest.approx([*chances, 0], abs=0.002)
    ids, batch = replay.sample(32, 0.6, rng)
    weights = (capacity * chances[ids]) ** -0.6
    assert batch.weights == pytest.approx(weights / weights.max(), rel=1e-5)


def test_without_prioritizing_every_transition_is_as_likely():
    replay = filled(11, replay__prioritized=False)
    replay.prioritize(np.arange(10), np.arange(10.0))
    ids, batch = replay.sample(1000, 1, np.random.default_rng(0))
    assert (np.bincount(ids) == 100).all() and (batch.weights == 1).all()


def test_new_transitions_get_the_highest_priority_and_stale_updates_are_dropped():
    replay = filled(8)
    replay.prioritize(np.array([3]), np.array([25.0]))
    replay.add(np.array([7]), 0, 0, np.zeros((1, 1)), False)  # overwrites id 0, whose slot is not yet a transition
    replay.prioritize(np.array([0]), np.array([4.0]))
    assert sum_tree.leaves(replay.tree) == pytest.approx([0, 1, 1, 5, 1, 1, 1, 5])


@given(st.lists(st.sampled_from([0, 0, 1e-30, 1e-9, 0.1, 1, 1e12]), min_size=1, max_size=70).filter(any))
def test_the_tree_never_finds_an_empty_slot(priorities):
    tree, slots = sum_tree.new_tree(len(priorities)), np.arange(len(priorities))
    sum_tree.assign(tree, slots, np.full(len(slots), 1e20))  # must leave no trace in the sums
    sum_tree.assign(tree, slots, np.array(priorities, float))
    assert tree[1] == pytest.approx(sum(priorities), rel=1e-12, abs=0)
    edges = np.cumsum([0, *priorities]) / sum(priorities)
    assert all(priorities[slot] > 0 for slot in sum_tree.find(tree, np.append(edges, 1 + 1e-9)))


def test_each_frame_is_held_once_as_bytes():
    replay = new_replay(1025, stack=4, n_step=3, shape=(84, 84, 1), dtype=np.dtype(np.uint8))
    held = sum(array.nbytes for array in (*replay.columns.values(), replay.following, replay.tree))
    assert held <= 1025 * bytes_per_frame((84, 84, 1), np.dtype(np.uint8)) <= 1.01 * 1025 * 84 * 84


def test_acting_sees_the_stacks_that_learning_sees():
    replay, stacks, lane = new_replay(50, stack=3), FrameStacks(1, 3, (1,), FLOAT), np.array([0])
    for step in range(1, 20):
        frame = np.float32([[step]])
        if step % 6 == 1:
            ids = replay.begin(frame)
            stacks.begin(lane, frame)
        else:
            ids = replay.add(ids, 0, 0, frame, False)
            stacks.push(lane, frame)
        assert np.array_equal(stacks.observations, replay.observations(ids))
