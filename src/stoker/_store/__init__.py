"""The project store: batches, jobs and attempts in SQLite, with their files beside it."""
