"""The headers that say who a request is from."""

import re
from urllib.parse import quote

from resolver.sources.kube.credential_loader.kubeconfig import User
from resolver.sources.kube.credential_loader.messages import CredentialError

# With letters and digits, these are all that a header's name may hold. `%` is the escape.
_SAFE_IN_A_NAME = "!#$&'*+-.^_`|~"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def identity_headers(authorization: str, user: User) -> list[tuple[str, str]]:
    """The credentials, and whom they impersonate. A name may occur several times."""
    headers = [("Authorization", authorization)] if authorization else []
    headers += _impersonation(user)
    for name, value in headers:
        if _CONTROL_CHARACTER.search(value):
            what = "the token" if name == "Authorization" else f"the value for {name}"
            problem = f"{what} has a line break or another control character in it"
            raise CredentialError(problem, permanent=True)
    return headers


def _impersonation(user: User) -> list[tuple[str, str]]:
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            problem = "as-uid, as-groups and as-user-extra need a user to impersonate in `as`"
            raise CredentialError(problem, permanent=True)
        return []
    headers = [("Impersonate-User", user.as_user)]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        # The server ignores the case of a name, and aiohttp keeps only one spelling of it.
        name = "Impersonate-Extra-" + quote(key, safe=_SAFE_IN_A_NAME).lower()
        headers += [(name, value) for value in values or []]
    return headers
