"""What is wrong with a file. A reader notes each problem and reads on, so that one look finds them all."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from stoker._model.errors import InputError

MOST_PROBLEMS = 200  # errors, and as many warnings
_MOST_IN_A_REFUSAL = 10


class Problem(Struct, frozen=True):
    path: Path
    line: int  # 0 for the file as a whole
    text: str  # what is wrong, its effect, and the likely mend
    error: bool = False  # otherwise a warning

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}" if self.line else f"{self.path}: {self.text}"


class Refusal(InputError):
    def __init__(self, *problems: Problem) -> None:
        lines = [str(problem) for problem in problems[:_MOST_IN_A_REFUSAL]]
        more = ["There are more; `stoker check` lists them."] * (len(problems) > len(lines))
        super().__init__("\n".join(lines + more))
        self.problems = problems


def refusal(path: Path, line: int, text: str) -> Refusal:
    """For a problem after which nothing more can be read."""
    return Refusal(Problem(path, line, text, error=True))


class Problems:
    def __init__(self, most: int = MOST_PROBLEMS) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self._most = most

    def __iter__(self) -> Iterator[Problem]:
        """File by file, and line by line."""
        return iter(sorted([*self.errors, *self.warnings], key=lambda problem: (problem.path, problem.line)))

    @property
    def full(self) -> bool:
        """Whether there is no use in looking for more."""
        return len(self.errors) > self._most

    def error(self, path: Path, line: int, text: str) -> None:
        self.add(Problem(path, line, text, error=True))

    def warn(self, path: Path, line: int, text: str) -> None:
        self.add(Problem(path, line, text))

    def add(self, problem: Problem) -> None:
        found = self.errors if problem.error else self.warnings
        if len(found) > self._most or problem in found:
            return
        if len(found) == self._most:
            text = "there are more problems from here on than are listed, so some stay unseen. Mend those above first"
            problem = Problem(problem.path, problem.line, text, problem.error)
        found.append(problem)

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add(problem)

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Note a refusal, and go on after the block."""
        try:
            yield
        except Refusal as refused:
            self.extend(refused.problems)

    def refuse(self) -> None:
        """Raises if there is an error."""
        if self.errors:
            raise Refusal(*(problem for problem in self if problem.error))
