"""Behavioural cloning and DAgger, on the compiled network."""
