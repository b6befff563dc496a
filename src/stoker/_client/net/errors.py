"""How a call or a transfer goes wrong. The texts are shown to the user, so they hold no path or query of an address."""


class WebError(Exception):
    """The text is the cause."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status  # of HTTP, if that was the cause


class TooLong(WebError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the answer is longer than {limit:,} bytes")


class BadAddress(WebError):
    """No server could answer at it."""


class Refused(Exception):
    """A transfer that would end in the same way if it were tried again at that address."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status  # BOINC's error number, if it has one for the cause
