"""A BOINC project: stock clients and ours attach to it, and work through its batches."""
