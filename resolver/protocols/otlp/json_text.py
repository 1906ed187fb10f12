"""Decodes JSON as leniently as a Collector does."""

import re
from typing import TypeVar

from msgspec import DecodeError, Raw, ValidationError
from msgspec.json import Decoder

from resolver.protocols.otlp.status import malformed

Text = bytes | memoryview | Raw
T = TypeVar("T")

ANY = Decoder()
RAW = Decoder(Raw)

_HIGH, _LOW = rb"\\u[dD][89abAB]\w\w", rb"\\u[dD][c-fC-F]\w\w"
_HALF_PAIR = re.compile(rb"%b(?!%b)|%b(?<!%b.{6})" % (_HIGH, _LOW, _LOW, _HIGH))


def decode(decoder: "Decoder[T]", text: Text, name: str) -> T:
    """Text that is not Unicode becomes U+FFFD. Any other fault raises `ExportError`."""
    try:
        try:
            return decoder.decode(text)
        except ValidationError:
            raise
        except (DecodeError, UnicodeDecodeError):
            return decoder.decode(_as_unicode(bytes(text)))
    except ValidationError as error:
        raise malformed(f"{name}: {error}") from None
    except (DecodeError, UnicodeDecodeError) as error:
        raise malformed(f"the request is not JSON: {error}") from None
    except RecursionError:
        raise malformed("the request is nested too deeply") from None


def _as_unicode(text: bytes) -> bytes:
    """Logs may hold any bytes, and JavaScript writes half a pair where it cuts an emoji."""
    text = text.decode(errors="replace").encode()
    # Escaped backslashes are set aside, as a byte that valid UTF-8 never has.
    text = _HALF_PAIR.sub("\ufffd".encode(), text.replace(b"\\\\", b"\xff"))
    return text.replace(b"\xff", b"\\\\")
