"""The number of examples that a property test tries."""

from hypothesis import settings


def examples(count):
    """`count` is for a whole run, whose profile has 100. A run with `--fast` tries fewer."""
    return settings(max_examples=count * settings.default.max_examples // 100)
