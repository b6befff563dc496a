"""Talks to projects: their schedulers, accounts and feeds."""
