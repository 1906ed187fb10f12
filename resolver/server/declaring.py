"""Declares a command-line option once, as a field of the dataclass that holds its value.

`resolver.cli.declared` makes the option, its help and its environment variable from the field.
The field `stale_after` becomes `--stale-after`, and its type says how the text is read:

    bool              a flag
    int               a whole number above 0
    float             a duration, in seconds
    str, Path         the text as it is
    Address           IP:PORT
    Literal["a", "b"] one of these words
    tuple[str, ...]   an option that can be repeated

`X | None` is read as `X`. A field whose type is another such dataclass adds that one's options,
and a field with `init=False` is no option. Checks belong in `__post_init__`.
"""

from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def option(default: T, help: str, metavar: str | None = None, *, secret: bool = False) -> T:
    """`{default}` in the help stands for the default. A secret is left out of `repr`."""
    return field(default=default, repr=not secret, metadata={"help": help, "metavar": metavar})
