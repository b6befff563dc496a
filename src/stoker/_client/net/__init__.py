"""Calls over HTTP, and the files that move by them."""
