"""Saves a user's new OIDC tokens in the kubeconfig that defines the user."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import yaml

from resolver.sources.kube.credential_loader.kubeconfig import entries, parse
from resolver.sources.kube.credential_loader.messages import CredentialError

_LOCK_WAIT = 2.0
_LOCK_POLL = 0.02


class TokenStore:
    """One user's `auth-provider` settings in a kubeconfig, for the length of a `with` block.

    Entering proves that the file can be written, and waits for any other resolver that is renewing
    tokens in it. kubectl's own lock is held only while writing: kubectl does not wait for that
    lock, and loses its new token if it finds it taken.
    """

    def __init__(self, path: Path, user: str) -> None:
        self._path, self._user = path, user
        self._lock_path = Path(f"{path}.lock")

    def __enter__(self) -> Self:
        try:
            self._guard = self._path.open("r+b")
        except OSError as error:
            raise self._unsavable(error) from None
        fcntl.flock(self._guard, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        self._guard.close()

    def read(self) -> dict[str, Any]:
        return self._settings_in(parse(self._path.read_bytes()))

    def check_lock(self) -> None:
        """Raises `CredentialError` unless kubectl's lock can be had."""
        try:
            with self._kubectl_lock():
                pass
        except OSError as error:
            raise self._unsavable(error) from None

    def save(self, tokens: Mapping[str, Any]) -> None:
        """Changes these settings alone. Like kubectl it writes in place, so links stay links."""
        with contextlib.ExitStack() as stack:
            # The old token is spent, so the new one is saved even if the lock never comes free.
            with contextlib.suppress(OSError):
                stack.enter_context(self._kubectl_lock())
            file = stack.enter_context(self._path.open("r+b"))
            old = file.read()
            new = self._edited(old, tokens)
            # Growing the file first makes a full disk fail before anything is overwritten.
            file.write(b"\n" * (len(new) - len(old)))
            file.flush()
            file.seek(0)
            file.write(new)
            file.truncate()
            os.fsync(file.fileno())

    def _edited(self, content: bytes, tokens: Mapping[str, Any]) -> bytes:
        document = parse(content)
        settings = self._settings_in(document)
        for name, token in tokens.items():
            if old := settings.get(name):
                content = content.replace(old.encode(), token.encode())
            settings[name] = token
        # Replacing the text keeps comments and layout, but cannot add a setting, for example.
        with contextlib.suppress(yaml.YAMLError):
            if parse(content) == document:
                return content
        return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode()

    def _settings_in(self, document: dict[str, Any]) -> dict[str, Any]:
        user = entries(document, "user").get(self._user, {}).get("user") or {}
        return (user.get("auth-provider") or {}).get("config") or {}

    @contextlib.contextmanager
    def _kubectl_lock(self) -> Iterator[None]:
        deadline = time.monotonic() + _LOCK_WAIT
        while True:
            try:
                self._lock_path.touch(exist_ok=False)
                break
            except FileExistsError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_LOCK_POLL)
        try:
            yield
        finally:
            self._lock_path.unlink(missing_ok=True)

    @staticmethod
    def _unsavable(error: OSError) -> CredentialError:
        return CredentialError(
            "the OIDC id-token has expired, and was not renewed because the new tokens could not"
            f" be saved: {error.filename}: {error.strerror}"
        )
