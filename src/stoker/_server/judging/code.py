"""Loads the submitter's Python code, once for each process."""

import hashlib
import sys
import types
from collections.abc import Callable


def load(name: str, source: bytes) -> Callable[..., object]:
    """`name` is module:function. Raises whatever the code does."""
    module_name, _, function = name.rpartition(":")
    key = f"_submitted_{hashlib.sha256(source).hexdigest()}"
    if key not in sys.modules:
        sys.modules[key] = module = types.ModuleType(key)
        try:
            exec(compile(source, f"{module_name.removesuffix('.py')}.py", "exec"), vars(module))
        except BaseException:
            del sys.modules[key]
            raise
    if not callable(found := getattr(sys.modules[key], function, None)):
        raise NameError(f"{module_name} has no function {function}")
    return found  # type: ignore[no-any-return]
