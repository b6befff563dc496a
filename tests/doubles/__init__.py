"""Stand-ins for GPU drivers, and a job that uses them."""
