"""One typed schema for every setting, filled from a preset, a file and KEY=VALUE pairs."""

from otc_agents.settings.schema import Settings
from otc_agents.settings.sources import Overrides

__all__ = ["Overrides", "Settings"]
