import re
from pathlib import Path

import gym_features

RANKS = {"coders": 1, "wrappers": 2, "envs": 2, "agents": 3, "experiments": 4, "cli": 5}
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
