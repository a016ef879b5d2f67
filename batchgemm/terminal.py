"""What the commands print with."""

from __future__ import annotations

import io
import sys

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def plain_console(stderr: bool = False) -> Console:
    """Text stays text, and a character that the locale lacks is escaped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False)


def progress_bar(console: Console, is_shown: bool = True) -> Progress:
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not is_shown)
