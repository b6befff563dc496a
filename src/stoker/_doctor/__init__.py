"""`stoker doctor`: checks of a machine and a state directory, and the bundle that goes with a bug report."""
