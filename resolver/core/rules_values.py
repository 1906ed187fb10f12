"""Checks the values of a rules file. Each error names the value's path in the file."""

import difflib

from resolver.core.errors import InputError


def as_mapping(value: object, path: str, valid: tuple[str, ...] = ()) -> dict[str, object]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{path or 'the top level'} must be a mapping")
    mapping = {str(key): item for key, item in value.items()}
    for key in mapping:
        if valid and key not in valid:
            nearest = difflib.get_close_matches(key, valid, n=1, cutoff=0)[0]
            place = f"{path}.{key}" if path else key
            raise InputError(f"unknown key {place!r}; did you mean {nearest!r}?")
    return mapping


def as_list(value: object, path: str) -> list[object]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{path} must be a list")
    return value or []


def as_strings(value: object, path: str) -> list[str]:
    return [as_string(each, path) for each in as_list(value, path)]


def as_string(value: object, path: str) -> str:
    if not (isinstance(value, str) and value):
        raise InputError(f"{path} must be a list of strings")
    return value


def as_pattern(value: object, path: str) -> str:
    """A label's or annotation's key, of which a final `*` stands for any ending."""
    if "*" in (pattern := as_string(value, path))[:-1]:
        raise InputError(f"{path}: {pattern!r} may have * only at its end")
    return pattern
