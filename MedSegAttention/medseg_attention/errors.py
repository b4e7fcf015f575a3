"""The failures that users are meant to read."""


class MedSegError(Exception):
    """A failure whose message is one sentence with the cause and the remedy."""


class Cancelled(MedSegError):
    """Raised by a progress callback to stop the work."""

    def __init__(self, message: str = "The work was cancelled.") -> None:
        super().__init__(message)
