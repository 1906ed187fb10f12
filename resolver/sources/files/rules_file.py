"""Reads the built-in rules and the operator's."""

from pathlib import Path

from resolver.core.errors import InputError
from resolver.core.rules import Rules
from resolver.core.rules_parser import build_rules
from resolver.sources.files.documents import read_documents

BUILTIN = Path(__file__).with_name("builtin_rules.yaml")


def load_rules(path: Path | None = None) -> Rules:
    documents = [*read_documents(BUILTIN), *(read_documents(path) if path else ())]
    try:
        return build_rules(document.value for document in documents)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
