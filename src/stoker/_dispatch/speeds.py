"""How long a job takes.

Hardware is rated from what the host says of it. A result costs its run time multiplied by that rating, so that results
from unlike hosts can be averaged. Costs are averaged for the batch, which gives its job size, for each version, and for
each version on each host. The narrowest average that has a result in it makes the estimate.
"""

from msgspec import Struct

_WINDOW = 20  # results, after which the old ones fade
_MOST_RISE = 10  # one result counts for no more than this many times the average
_SHORTEST_S = 0.01


class Speed(Struct, frozen=True, omit_defaults=True):
    """What results have taught, of a batch, a version, or a version on a host."""

    samples: int = 0
    cost: float = 0.0  # of a job, in rated operations

    def learn(self, elapsed_s: float, rated_flops: float) -> "Speed":
        """Takes a good result's run time, and the `Usage.flops` with which its task was granted."""
        cost = max(_SHORTEST_S, elapsed_s) * rated_flops
        if self.samples:
            cost = min(cost, self.cost * _MOST_RISE)
        return Speed(self.samples + 1, self.cost + (cost - self.cost) / min(self.samples + 1, _WINDOW))
