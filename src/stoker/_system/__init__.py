"""The seam to the operating system. Only Linux is implemented."""
