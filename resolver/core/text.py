"""Makes text from a cluster or a caller safe to show."""


def printable(text: str) -> str:
    """Control and direction characters become escapes, so they cannot forge or hide a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
