"""Anything as a policy, and any environment as a stream of steps."""
