"""How two functions become an environment, and the ports of Gymnasium's own tasks."""
