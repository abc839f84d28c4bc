import graphlib
import re
from pathlib import Path

import gym_features

LAYERS = ["coders", "wrappers envs", "agents", "experiments exporting", "cli"]
RANKS = {name: rank for rank, names in enumerate(LAYERS, 1) for name in names.split()}
IMPORT = r"^ *from (gym_features\S*) import (\([^)]*|.*)"
FRONT_DOORS = {"__init__.py", "__main__.py", "rules.py", "vector.py"}


def test_imports_point_one_way():
    package = Path(gym_features.__file__).parent
    imports = {
        (path.relative_to(package).parts[0], imported)
        for path in package.rglob("*.py")
        for imported in re.findall(
            r"from gym_features(?:\.| import )(\w+)", path.read_text("utf-8")
        )
    }
    assert ("agents", "coders") in imports
    upward = {(own, other) for own, other in imports if RANKS.get(other, 0) > RANKS.get(own, 0)}
    assert {own for own, _ in upward} <= FRONT_DOORS


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    root = Path(gym_features.__file__).parents[1]
    sources = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in root.glob("gym_features/**/*.py")
    }
    order = graphlib.TopologicalSorter()
    for module, path in sources.items():
        for package, names in re.findall(IMPORT, path.read_text("utf-8"), re.MULTILINE):
            members = (f"{package}.{name}" for name in re.findall(r"\w+", names))
            order.add(module, *(each if each in sources else package for each in members))
    assert len([*order.static_order()]) > 100  # a circle raises CycleError
