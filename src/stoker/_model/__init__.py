"""Records that every layer shares: devices, work, events, commands and reasons."""
