"""Gives way to a stoker that the job's Python has, and otherwise to the one that runs the batch. For Python 3.8."""

import importlib.util
import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
_package = os.path.dirname(os.path.dirname(_here))
_path = sys.path
del sys.modules["stoker"]
try:
    sys.path = [entry for entry in _path if os.path.abspath(entry) != _here]
    _spec = importlib.util.find_spec("stoker")
finally:
    sys.path = _path
if _spec is None or _spec.origin is None:  # a mere folder of that name is no stoker
    _spec = importlib.util.spec_from_file_location("stoker", os.path.join(_package, "__init__.py"))
assert _spec and _spec.loader
sys.modules["stoker"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["stoker"])
