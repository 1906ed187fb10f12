"""Styled terminal output in which text from a cluster can never be markup."""

import sys

from rich.console import Console
from rich.text import Text

from resolver.core.text import printable


def styled(*pieces: str | tuple[str, str]) -> Text:
    """Each piece is text, or text and a style."""
    pairs = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
    return Text.assemble(*[(printable(text), style) for text, style in pairs])


def console() -> Console:
    # A pipe has no width, and wrapping would split names for grep.
    return Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 400)
