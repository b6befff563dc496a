"""Runs stoker and each peer that is installed on the same work, in turn, and prints one table.

It exits 1 if a target is missed. Keep the machine idle meanwhile.
"""

import argparse
import compileall
import importlib
import subprocess
import sys
import tempfile

from table import show

import stoker

PARTS = ("run", "client", "core", "server", "batches", "dashboard", "growth")

parser = argparse.ArgumentParser(prog="python benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
parts = parser.parse_args().parts or PARTS
if unknown := set(parts) - set(PARTS):
    parser.error(f"there is no part {', '.join(sorted(unknown))}")
if subprocess.check_output(["stat", "-f", "-c", "%T", tempfile.gettempdir()], text=True).strip() in ("tmpfs", "ramfs"):
    parser.error("the temporary folder is in memory, where syncs and writes cost nothing. Set TMPDIR to one on a disk")
compileall.compile_dir(stoker.__path__[0], quiet=1)  # as pip does, except in an editable install
sys.exit(not show(row for part in parts for row in importlib.import_module(part).rows()))
