"""The code that touches drivers. It runs only in child processes.

A child imports this directory as a top-level package, so that it starts without asyncio and msgspec. Imports here are
therefore relative, and stay inside the directory.
"""
