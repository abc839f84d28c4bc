"""The agents that need torch: DQN, behavioural cloning and DAgger."""
