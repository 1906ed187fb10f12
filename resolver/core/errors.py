"""Failures that are not bugs."""


class InputError(Exception):
    """Something that the operator can put right. Its text is shown as one line, alone."""


class NotReadyError(Exception):
    """Asked before the first sync, when a miss would be a lie."""
