"""What stops the lowering of one node."""


class Unsupported(Exception):
    """The message is a clause that follows the operator's name, such as "its axis must be a constant"."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Unsupported(reason)
