"""A project and a client in one process: the shell around the core that `stoker run` uses."""
