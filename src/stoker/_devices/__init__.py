"""Finds and follows GPUs through their real drivers."""
