"""Reasons and records in plain words."""
