"""Coarse coding, and the indexes that find the fields which hold a point."""
