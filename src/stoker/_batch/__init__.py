"""Turns what users write (batch files, tables, command lists, flags) into batches and jobs."""
