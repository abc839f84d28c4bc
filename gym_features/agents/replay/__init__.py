"""The store of experience, and the compiled network that learns from it."""
