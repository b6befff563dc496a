"""What a driver must offer to be probed."""

Facts = dict[str, object]


class DriverError(Exception):
    """A driver refused. The message is a clause for the user."""


class Absent(DriverError):
    """The driver's library is not installed."""


class Backend:
    """One driver. Constructing it loads and initialises the driver."""

    def keys(self) -> list[str]:
        """A name for each card, good for `identify` and found without touching the card."""
        raise NotImplementedError

    def identify(self, key: str) -> list[Facts]:
        """The fields of a `Sighting` for the card, then for each of its partitions."""
        raise NotImplementedError

    def read(self, key: str) -> Facts:
        """The fields of a `Reading`. The key is the `follow` field of a sighting."""
        raise NotImplementedError

    def check(self, key: str) -> Facts:
        """The fields of a `Checkup`."""
        raise NotImplementedError


def load_failure(library: str, error: OSError) -> DriverError:
    if str(error).startswith(f"{library}: cannot open shared object file: No such file"):
        return Absent(f"{library} is not installed")
    return Absent(f"{library} cannot be loaded ({error})")
