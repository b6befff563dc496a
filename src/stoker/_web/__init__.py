"""The frame that a machine's pages and a project's share, and a machine's pages. This file imports nothing."""
