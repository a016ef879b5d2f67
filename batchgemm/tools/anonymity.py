"""Takes what would identify a user or a machine out of an error's text."""

from __future__ import annotations

import getpass
import os
import platform
import re
from contextlib import suppress

_FOLDERS = re.compile(r"(?<![\w.])~?/(?:[^/'\"\n]*[^\s/'\"]/)+|~/")  # A folder's name may have spaces.


def _private_words() -> dict[str, str]:
    host = platform.node()
    words = {host: "<host>", host.partition(".")[0]: "<host>"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        words[getpass.getuser()] = "<user>"
    return {word: stand_in for word, stand_in in words.items() if word}


def anonymised(text: str) -> str:
    """Of a path, only the file's name stays."""
    if home := os.path.expanduser("~").rstrip("/"):
        text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    text = _FOLDERS.sub(".../", text)
    for word, stand_in in _private_words().items():
        text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", stand_in, text)
    return text
