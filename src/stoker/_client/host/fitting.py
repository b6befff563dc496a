"""Cuts texts to the buffers of the stock parsers, which lose the whole of a value that is too long."""

import re

from stoker._abi.markup import escape

_LONGEST_LIST = 1023


def fitted(text: str, most_bytes: int = 255) -> str:
    text = text[:most_bytes]
    while len(escape(text).encode()) > most_bytes:
        text = text[:-1]
    return text


def fitted_words(text: str, wanted: str) -> str:
    """As many whole words as fit, in their order. Those in which the pattern is found are the last to go."""
    words, room, kept = list(dict.fromkeys(text.split())), _LONGEST_LIST + 1, set()
    for word in sorted(words, key=lambda word: not re.search(wanted, word)):
        if (size := len(escape(word).encode()) + 1) <= room:
            room -= size
            kept.add(word)
    return " ".join(word for word in words if word in kept)
