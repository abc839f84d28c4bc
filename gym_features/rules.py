"""All that is needed to write a learning algorithm or a coder outside the package."""

from gym_features.agents.rules import *  # noqa: F403
from gym_features.agents.rules import __all__  # noqa: F401
