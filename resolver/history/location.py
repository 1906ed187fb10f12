"""Where a history is kept."""

import re
from dataclasses import dataclass, field

from resolver.core.errors import InputError

_SCHEMES = ("postgresql://", "postgres://")
_MISSPELLED_URL = re.compile(r"://|password=|:.*@")
_HOST = r"(\[[^]]*\]|[^:/,]*)(:\d*)?"
_HOSTS_AND_DATABASE = re.compile(rf"{_HOST}(,{_HOST})*(/.*)?")


@dataclass(frozen=True)
class Location:
    """A SQLite file's path or a PostgreSQL URL. Printing it never shows a password."""

    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if self.is_postgresql:
            # libpq would take part of such a password for a host, and name it in its errors.
            before_at = self.text.partition("://")[2].rpartition("@")[0]
            if re.search("[@/]|[?&]password=", before_at):
                raise InputError("--history: in a user or password write @ as %40, and / as %2F")
            if "=" in self._place or not _HOSTS_AND_DATABASE.fullmatch(self._place):
                form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE"
                raise InputError(f"--history: the URL does not have the form {form}")
        elif not self.text or _MISSPELLED_URL.search(self.text):
            raise InputError("--history takes a file's path or a postgresql:// URL")

    @property
    def is_postgresql(self) -> bool:
        return self.text.startswith(_SCHEMES)

    def __str__(self) -> str:
        return _SCHEMES[0] + self._place if self.is_postgresql else self.text

    @property
    def _place(self) -> str:
        """The URL's hosts and database."""
        return self.text.partition("://")[2].rpartition("@")[2].partition("?")[0]
