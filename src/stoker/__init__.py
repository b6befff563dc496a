"""stoker keeps every GPU and core fed.

The `stoker` command is the public interface. Packages whose names start with an underscore are private.
"""

__version__ = "0.1.0"
