"""Whether a command's placeholders and the jobs' parameters fit each other."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from stoker._batch import sweep
from stoker._batch.sweep import Axis
from stoker._input.hints import closest
from stoker._input.problems import MOST_PROBLEMS
from stoker._model.template import is_plain, names_in_code, placeholders, unknown_placeholders


def names_in(words: Iterable[str]) -> set[str]:
    return {name for word in words for name in placeholders(word)}


def folded(name: str) -> str:
    """A parameter's name without what a person does not see or mean: case, kinds of space, forms of an accent."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\u200b", "").casefold().split())


def unknown_names(words: Sequence[str], axes: Sequence[Axis]) -> Iterator[str]:
    known = [name for axis in axes for name in (*axis.names, *axis.unused)]
    unknown = [name for word in words for name in unknown_placeholders(word, known)]
    # Braces around several words are as a rule code, but may be a misspelt column such as `learning rate`.
    spaced = [name for name in known if " " in name]
    unknown += [name for name in sorted(names_in(words) - {*known}) if difflib.get_close_matches(name, spaced, 1, 0.8)]
    for name in list(dict.fromkeys(unknown))[:MOST_PROBLEMS]:
        if match := closest(name.partition(":")[0].strip(), known):
            mend = f"did you mean {{{match}}}?"
        else:
            mend = f"the parameters are {', '.join(known)}." if known else "the jobs have no parameters."
        literal = "" if " " in name or ":" in name else f" For the text itself, write {{{{{name}}}}}"
        yield f"unknown placeholder {{{name}}}; {mend}{literal}"


def command_problems(command: Sequence[str], axes: Sequence[Axis]) -> Iterator[str]:
    yield from unknown_names(command, axes)
    for name, values in sweep.columns_of(axes, names_in_code(command, sweep.names_of(axes))):
        if (value := next((value for value in values if not is_plain(value)), None)) is not None:
            yield (
                f"{{{name}}} stands where a shell could read its value `{value}` as code, such as in eval, arithmetic,"
                " backquotes, a here-document or a second shell. Only letters, digits and _@%+:./- will do there."
                f' Use it as an argument of a command, or start the script with value={{{name}}}; and use "$value"'
            )


def why_unused(axis: Axis, used: set[str]) -> str | None:
    if used.intersection(axis.names):
        return None
    return f"no command holds {{{axis.names[0]}}}, so its values make no difference to the jobs. Use it, or remove it"
