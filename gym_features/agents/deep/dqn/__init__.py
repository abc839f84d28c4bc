"""DQN on Stable-Baselines3, and a policy for coded observations that SB3's own DQN takes too."""
