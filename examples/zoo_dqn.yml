# SB3's own DQN on tile-coded MountainCar, through the RL Zoo:
#
#   python -m rl_zoo3.train --algo dqn --env MountainCar-v0 --conf-file examples/zoo_dqn.yml
MountainCar-v0:
  env_wrapper:
    - gym_features.TileCoding:
        tilings: 32
  policy: gym_features.agents.CodedPolicy
  n_timesteps: 30000
  learning_rate: lin_6e-3
  n_steps: 4
  buffer_size: 10000
  learning_starts: 500
  batch_size: 128
  train_freq: 16
  gradient_steps: 4
  target_update_interval: 150
  exploration_fraction: 0.05
  exploration_final_eps: 0.01
  policy_kwargs: dict(initial_deviation=0.15)
