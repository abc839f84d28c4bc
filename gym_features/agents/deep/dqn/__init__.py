"""DQN on Stable-Baselines3, and a policy for coded observations that SB3's own DQN takes too."""

from gym_features.lazy import lazy_exports

# Only `DQN` needs a recent SB3, so it is imported at first use.
__getattr__, _ = lazy_exports(__name__, {"DQN": "model"})
