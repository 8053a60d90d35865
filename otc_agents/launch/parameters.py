"""Papermill only warns of a parameter that a notebook does not have, and runs it with the defaults."""

import ast

from otc_agents.errors import InputError
from otc_agents.settings.sources import nearest


def refuse_unknown_parameters(*known: str) -> None:
    """Call it in the cell after the parameters, with their names."""
    from IPython import get_ipython

    for cell in get_ipython().user_ns["In"]:
        if cell.startswith("# Parameters\n"):  # how papermill begins the cell that it injects
            targets = [line.targets[0] for line in ast.parse(cell).body if isinstance(line, ast.Assign)]
            for name in map(ast.unparse, targets):
                if name not in known and not name.startswith("PAPERMILL_"):
                    raise InputError(
                        f"{name} is not a parameter of this notebook. Did you mean {nearest(name, known)}? "
                        'Other settings go in overrides, as in: -p overrides "env.count=8 agent.gamma=0.99"'
                    )
