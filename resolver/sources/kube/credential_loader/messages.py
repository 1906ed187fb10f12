"""What the parent asks of the child, and what the child replies. Both travel as JSON."""

from dataclasses import dataclass, field

from resolver.core.errors import InputError

PLUGIN_FAILED = "the credential plugin failed"
"""What follows this in a message is the plugin's own output, which may hold secrets."""


class CredentialError(InputError):
    """Credentials could not be loaded."""

    def __init__(self, message: str, *, permanent: bool = False, moved: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent
        """The configuration is at fault, and trying again will not help."""
        self.moved = moved
        """The kubeconfig now leads to another cluster than the pinned one."""


@dataclass
class Request:
    """Which credentials to load."""

    kubeconfig: str
    """Paths, separated as in KUBECONFIG. Empty for the pod's service account."""
    context: str = ""
    """Empty for the current one."""
    pinned: str = ""
    """The `cluster_id` of an earlier reply. A kubeconfig that gives another one is refused."""
    scratch: str = ""
    """A folder for temporary files, which the parent removes."""


@dataclass
class Loaded:
    """How to reach one API server, and who to be there. Certificates and keys are PEM text."""

    context: str
    cluster_id: str
    """Differs between two kubeconfigs that may lead to different clusters."""
    host: str
    proxy: str
    server_name: str
    verify: bool
    authority: str
    identity: str = field(repr=False)
    headers: list[tuple[str, str]] = field(repr=False)
    expiry: float | None
    """When the credentials stop working, in Unix seconds, if they say."""
