import ast
from graphlib import TopologicalSorter

from tests.support.toys import ROOT

LAYERS = [
    {"child", "console", "errors", "machine"},
    {"settings", "stores"},
    {"agent", "envs", "runs"},
    {"training"},
    {"report", "launch"},
    {"cli", "course"},
]


def imports(path, for_types=True):
    tree = ast.parse(path.read_text())
    if not for_types:
        tree.body = [part for part in tree.body if not ast.unparse(part).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    """The package's own __init__ is above them all, so no part may use its names."""
    height = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path in set((ROOT / "otc_agents").rglob("*.py")) - {ROOT / "otc_agents/__init__.py"}:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(path):
            package, other, *_ = *name.split("."), None
            if package == "otc_agents":
                assert other == own or height.get(other, len(LAYERS)) < height[own], f"{path} imports {name}"


def test_no_module_needs_itself_even_by_a_late_import():
    paths = (ROOT / "otc_agents").rglob("*.py")
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    needs = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports(path, for_types=False)}
        for module, path in modules.items()
    }
    order = list(TopologicalSorter(needs).static_order())  # which raises at a cycle, and names it
    assert order.index("otc_agents.envs.pool") < order.index("otc_agents.training.trainer")
