"""What the client raises."""

import grpc


class ResolverError(Exception):
    """No answer could be had. A miss or a malformed key is an answer, and raises nothing."""

    def __init__(self, message: str, code: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The status of the last try; None where no call was made."""

    @classmethod
    def of(cls, target: str, error: grpc.RpcError) -> "ResolverError":
        # gRPC puts the cause of a failed connection last.
        _, unconnected, cause = (error.details() or error.code().name).rpartition("last error: ")
        if unconnected:
            return cls(f"cannot connect to {target}: {cause}", error.code())
        return cls(f"{target}: {cause}", error.code())
