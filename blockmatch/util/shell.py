"""Command lines that run as they are printed."""

import os
import re
import shlex
import sys
import unicodedata
from collections.abc import Iterable

_JOINERS = "\u200c\u200d"  # part of ordinary spelling in Persian, Indic scripts and emoji


def is_safe_to_show(character: str) -> bool:
    """False for what could drive a terminal or disguise text, and for a name's undecodable bytes."""
    return character.isprintable() or unicodedata.category(character) == "Zs" or character in _JOINERS


def command_line(words: Iterable[str]) -> str:
    """For cmd.exe on Windows, and for a POSIX shell elsewhere."""
    return " ".join(map(_for_cmd if sys.platform == "win32" else _for_posix, words))


def _for_posix(word: str) -> str:
    if all(map(is_safe_to_show, word)):
        return shlex.quote(word)
    spelt = (
        each
        if is_safe_to_show(each) and each not in "%\\"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(each))
        for each in word
    )
    return f'"$(printf {shlex.quote("".join(spelt))})"'


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w:./\\-]+", word):
        return word
    # Quotes do not stop %NAME% from expanding, and a backslash before one would escape it.
    parts = word.split("%") if word.count("%") > 1 else [word]
    return "^%".join('"' + re.sub(r"(\\+)$", r"\1\1", part) + '"' if part else "" for part in parts)
