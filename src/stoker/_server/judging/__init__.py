"""What runs in the child process that judges results. It is apart from the engine so that it starts quickly."""
