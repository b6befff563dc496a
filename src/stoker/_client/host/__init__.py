"""This machine, as projects, apps and tools are told of it."""
