"""Four driving tasks on one vehicle model. Each shows one way in which cloning an expert fails."""

from gym_features.envs.driving.crossing import CausalDrivingEnv, OccludedCrossingEnv
from gym_features.envs.driving.lane import LaneKeepingEnv
from gym_features.envs.driving.obstacle import ObstacleDrivingEnv

__all__ = ["CausalDrivingEnv", "LaneKeepingEnv", "ObstacleDrivingEnv", "OccludedCrossingEnv"]
