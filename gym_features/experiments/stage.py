"""Until its last user has moved."""

from gym_features.experiments.evaluation import DEFAULT_MAX_STEPS

__all__ = ["DEFAULT_MAX_STEPS"]
