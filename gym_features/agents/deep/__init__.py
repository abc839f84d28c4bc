"""The agents that need torch: DQN, behavioural cloning and DAgger."""

import sys

from gym_features.agents.deep.dqn import coded_policy, replay, row_adam, sum_tree

# SB3's files name classes by module, and those of format 1 look for these modules here.
for _module in (coded_policy, replay, row_adam, sum_tree):
    sys.modules[_module.__name__.replace(".dqn.", ".")] = _module
