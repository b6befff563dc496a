"""A server's policy: which host gets which job, and what becomes of results. It reads no clock, file or socket."""
