"""Experts, and the data that they give."""
