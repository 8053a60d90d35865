import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import otc_agents
from otc_agents import Trainer
from otc_agents.envs.pools import make_pool
from otc_agents.envs.practice.games import PracticeGames
from otc_agents.errors import InputError
from otc_agents.report.plots import endings_chart
from otc_agents.runs.run import Model
from otc_agents.settings.tower import ResetParameters
from otc_agents.training.episodes import Episode, Playing
from otc_agents.training.protocols import plan
from otc_agents.training.scores import Evaluation
from otc_agents.training.trials import Trial
from tests.support.toys import otc, tiny


def test_each_protocol_plays_its_own_towers_from_the_bottom(monkeypatch):
    odd = {"tower_seed": 7, "starting_floor": 3, "dense_reward": 0, "allowed_rooms": 0, "visual_theme": 0}
    settings = tiny("quick", steps=40, evaluation__episodes=12, **{f"env__tower__{key}": odd[key] for key in odd})
    run, resets, reset = Trainer(settings, "run").train(), [], PracticeGames.reset
    monkeypatch.setattr(PracticeGames, "reset", lambda *call: (resets.extend(call[2]), reset(*call)))
    unseen = dict.fromkeys([1001, 1002, 1003], 4)
    as_trained = ResetParameters(allowed_rooms=0, visual_theme=0)
    for protocol, seeds, tower in [
        ("challenge", dict.fromkeys(range(1001, 1006), 5), ResetParameters()),
        ("training", {7: 12}, as_trained),
        ("Unseen_Seeds", unseen, as_trained),
        ("unseen-theme", unseen, as_trained.changed({"default_theme": 2})),
    ]:
        resets.clear()
        result = otc_agents.evaluate(run, protocol=protocol).as_dict()
        assert Counter(each.tower_seed for each in resets) == seeds
        assert {each.changed({"tower_seed": -1}) for each in resets} == {tower}
        assert {row["seed"]: row["episodes"] for row in result["seeds"]} == seeds
        assert result["tower"].items() <= tower.model_dump().items()


@pytest.mark.parametrize(
    ("tower", "score", "theme"),
    [
        ({}, 6, 2),
        ({}, 15, 3),
        ({"starting_floor": 40}, 1, 4),
        ({"total_floors": 30}, 25, 2),
        ({"visual_theme": 0, "default_theme": 2}, 1, 3),
        ({"visual_theme": 2, "use_moorish": False}, 1, 1),
        ({"visual_theme": 2}, 1, None),
    ],
)
def test_the_unseen_theme_is_one_that_training_did_not_show(tower, score, theme):
    settings = tiny("quick", env__tower=tower)
    model = Model({}, settings, (), 6, 0, score)
    if theme is None:
        with pytest.raises(InputError, match="none is unseen"):
            plan("unseen-theme", model, settings)
    else:
        assert plan("unseen-theme", model, settings).changes["env.tower.default_theme"] == theme


def test_a_curriculum_counts_as_starting_on_its_highest_floor():
    settings = tiny("quick", curriculum__share=0.5, curriculum__highest_floor=15)
    assert plan("unseen-theme", Model({}, settings, (), 6, 0, 1), settings).changes["env.tower.default_theme"] == 3


def test_a_protocol_that_cannot_be_followed_is_refused():
    tower, pole = (Trainer(tiny(preset, steps=8), preset).train() for preset in ("quick", "control"))
    for run, protocol, overrides, message in [
        (tower, "chalenge", None, "Did you mean challenge"),
        (tower, "challenge", "evaluation.episodes=50", "sets evaluation.episodes itself"),
        (tower, "unseen-theme", "env.tower.default_theme=0", "sets env.tower.default_theme itself"),
        (pole, "challenge", None, "for the towers"),
    ]:
        with pytest.raises(InputError, match=message):
            otc_agents.evaluate(run, overrides, protocol=protocol)


def scored(floors_by_seed, ending=lambda _: "died"):
    trials = [Trial(seed, Episode(0, 1, each), ending(each)) for seed, all in floors_by_seed.items() for each in all]
    return Evaluation("PracticeTower-v0", 0, trials, {"protocol": None})


@pytest.mark.parametrize(("seeds", "t"), [(2, 12.706), (5, 2.776), (20, 2.093), (1000, 1.962)])
def test_the_interval_is_students_over_seeds_however_often_each_is_played(seeds, t):
    floors = np.arange(seeds) % 7
    margin = t * floors.std(ddof=1) / np.sqrt(seeds)
    for repeats in (1, 5):
        low, high = scored({seed: [floor] * repeats for seed, floor in enumerate(floors)}).interval
        assert (floors.mean() - low, high - floors.mean()) == pytest.approx((margin, margin), rel=1e-3)


def test_one_seed_has_an_interval_over_its_episodes_and_one_episode_has_none():
    assert scored({1: [1, 2, 6]}).interval == scored({1: [1], 2: [2], 3: [6]}).interval
    assert scored({1: [4]}).interval is None and "mean floor 4.00," in repr(scored({1: [4]}))


def test_endings_are_told_from_the_floor_and_the_clock():
    def ending(seed, action, steps=10**4, **tower):
        env = tiny("quick", env__count=1, env__actions="eight", env__tower=tower or {"lighting_type": 1}).env
        playing, rng = Playing(make_pool(env, np.random.default_rng(0))), np.random.default_rng(seed)
        playing.begin(np.array([0]), [seed])
        while not playing.idle[0] and playing.lengths[0] < steps:
            playing.act(lambda _: np.array([rng.choice(action)]))
            playing.collect()
        return playing.ending(0), playing.clocks[0] > 0, playing.rewards[0] >= 1

    stand, run_about = [6], [2, 3, 4]
    assert ending(0, stand) == ("out_of_time", False, False)
    assert ending(0, stand, steps=5) == ("cut_off", True, False)
    timed_out = ("out_of_time", False, False)
    assert {ending(seed, run_about, total_floors=1) for seed in range(6)} - {timed_out} == {("reached_top", True, True)}
    assert ("died", True, False) in {ending(seed, run_about, starting_floor=4) for seed in range(6)}


def test_the_chart_counts_every_episode_on_its_floor():
    result = scored({1: [0, 3, 3], 2: [3, 5]}, lambda floor: "died" if floor == 3 else "out_of_time")
    bars = {bars.get_label(): bars.datavalues.tolist() for bars in endings_chart(result).axes[0].containers}
    assert bars == {"died": [0, 0, 0, 3, 0, 0], "out of time": [1, 0, 0, 0, 0, 1]}


def test_the_command_records_what_the_score_was_played_under(build):
    Trainer(tiny("quick", steps=8), "run").train()
    real = ["env.id=ObstacleTower-v0", f"env.build={build}", "env.count=1", "evaluation.epsilon=0.5"]
    score = json.loads(otc("evaluate", "run", "--protocol=unseen-theme", "--json", "--chart", *real).stdout)
    recorded = [score[key] for key in ("protocol", "build", "perspective", "epsilon", "cut_off")]
    assert recorded == ["unseen-theme", str(build), "third person", 0.5, 3]
    assert Path(score["chart"]).read_bytes().startswith(b"\x89PNG")
    table = otc("evaluate", "run", "--protocol", "challenge").stdout
    assert [line.split()[0] for line in table.splitlines()[:6]] == ["seed", *map(str, range(1001, 1006))]
    assert "the practice tower, in first person" in table and "95% interval" in table
