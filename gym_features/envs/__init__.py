"""Registered environments, and the compiled dynamics that they and the compiled path share."""
