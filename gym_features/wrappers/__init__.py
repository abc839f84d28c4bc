"""Gymnasium wrappers. The public ones are exported by `gym_features` and `gym_features.vector`."""
