"""The life of a project's results and files, from the reply that brings them to the one that acknowledges them."""
