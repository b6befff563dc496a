"""Readers for the files that a volunteer writes."""
