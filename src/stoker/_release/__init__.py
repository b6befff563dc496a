"""Turns a batch into signed app versions, and a job into what a host is told of it."""
