"""Models and queues."""
