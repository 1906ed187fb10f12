"""Where a history is kept."""

from dataclasses import dataclass, field

from resolver.core.errors import InputError

_SCHEMES = ("postgresql://", "postgres://")


@dataclass(frozen=True)
class Location:
    """A SQLite file's path or a PostgreSQL URL. Printing it never shows a password."""

    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if self.is_postgresql:
            # libpq would take part of such a password for a host, and name it in its errors.
            before_at = self.text.partition("://")[2].rpartition("@")[0]
            if "@" in before_at or "/" in before_at:
                raise InputError("--history: in a URL's password write @ as %40, and / as %2F")
        elif "://" in self.text or "password=" in self.text:
            raise InputError("--history takes a file's path or a postgresql:// URL")

    @property
    def is_postgresql(self) -> bool:
        return self.text.startswith(_SCHEMES)

    def __str__(self) -> str:
        if not self.is_postgresql:
            return self.text
        return _SCHEMES[0] + self.text.partition("://")[2].rpartition("@")[2].partition("?")[0]
