"""Errors that reach the user as one message, with no traceback."""


class InputError(Exception):
    """The user's file or flag is wrong. The message names the place and the mend."""


class StateError(Exception):
    """The state directory, or the batch that is running in it, cannot be used."""
