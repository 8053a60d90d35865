"""Obstacle Tower's reset parameters and seeds, which both towers share."""

from typing import Self

from pydantic import Field, model_validator

from otc_agents.errors import InputError
from otc_agents.settings.section import Section, short_errors
from otc_agents.settings.sources import Overrides, read_overrides

PRACTICE_TOWER = "PracticeTower-v0"
OBSTACLE_TOWER = "ObstacleTower-v0"
TOWERS = (PRACTICE_TOWER, OBSTACLE_TOWER)
THEMES = ("ancient", "moorish", "industrial", "modern", "future")
THEME_STARTS_AT = (0, 10, 30, 50, 70)  # floors, when the themes come in order

TOWER_SEEDS = range(99_999)
TEST_SEEDS = range(1001, 2001)  # scores are reported on these; they begin with the Challenge's five
VALIDATION_SEEDS = range(2001, 3001)  # the best model is chosen on these
HELD_OUT_SEEDS = range(TEST_SEEDS.start, VALIDATION_SEEDS.stop)


def score_column(env_id: str) -> str:
    """The metric that counts as the score."""
    return "mean_floor" if env_id in TOWERS else "mean_return"


class ResetParameters(Section):
    tower_seed: int = Field(-1, ge=-1, le=99_999, description="Which tower; -1 or 99999 draws one an episode")
    starting_floor: int = Field(0, ge=0, le=99, description="Floor on which an episode starts")
    total_floors: int = Field(100, ge=1, le=100, description="Height of the tower")
    dense_reward: bool = Field(True, description="Also reward keys and doors, with 0.1 each")
    train_mode: bool = Field(True, description="Real game: run at 20 times real speed")
    lighting_type: int = Field(1, ge=0, le=2, description="Variation of light: 0 none, 1 mild, 2 extreme")
    visual_theme: int = Field(1, ge=0, le=2, description="Themes: 0 only the default, 1 in order, 2 random")
    default_theme: int = Field(0, ge=0, le=4, description="0 Ancient, 1 Moorish, 2 Industrial, 3 Modern, 4 Future")
    use_ancient: bool = Field(True, description="Random themes include Ancient")
    use_moorish: bool = Field(True, description="Random themes include Moorish")
    use_industrial: bool = Field(True, description="Random themes include Industrial")
    use_modern: bool = Field(True, description="Random themes include Modern")
    use_future: bool = Field(True, description="Random themes include Future")
    agent_perspective: int | None = Field(
        None, ge=0, le=1, description="0 first person, 1 third; null is 0 in practice, 1 in the real game"
    )
    allowed_rooms: int = Field(2, ge=0, le=2, description="Rooms: 0 plain, 1 keys too, 2 puzzles too")
    allowed_modules: int = Field(2, ge=0, le=2, description="Obstacles: 0 none, 1 easy, 2 all")
    allowed_floors: int = Field(2, ge=0, le=2, description="Layouts: 0 straight, 1 branching, 2 circling")

    @property
    def random_themes(self) -> list[int]:
        return [index for index, theme in enumerate(THEMES) if getattr(self, f"use_{theme}")]

    def changed(self, overrides: Overrides) -> Self:
        """A checked copy. Keys may be spelt as the game spells them, with hyphens."""
        if not overrides:
            return self
        with short_errors(type(self)):
            return self.model_validate(self.model_dump() | self.nested(read_overrides(overrides)))

    def check_for(self, tower: str) -> None:
        if tower == PRACTICE_TOWER and self.agent_perspective == 1:
            raise InputError("env.tower.agent_perspective=1: the practice tower has no third-person view. Set it to 0.")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.starting_floor >= self.total_floors:
            raise InputError(
                f"env.tower.starting_floor={self.starting_floor} is not in a tower of "
                f"env.tower.total_floors={self.total_floors}. The highest is {self.total_floors - 1}."
            )
        if self.visual_theme == 2 and not self.random_themes:
            raise InputError("env.tower.visual_theme=2 needs a theme. Set env.tower.use_ancient=1, or another.")
        return self
