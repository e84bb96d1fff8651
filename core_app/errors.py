class Refused(Exception):
    """A service cannot do this in the current state. The translated message says why."""


class NeedsConfirmation(Refused):
    """A preview: nothing was saved.

    Show the consequences, then call the service again with `confirmed=fingerprint`. It is `stale`
    if an earlier preview was confirmed, and the consequences have changed since.
    """

    template = ""  # lists the consequences on a page, unless the message already does

    def __init__(self, message: str, fingerprint: str, stale: bool) -> None:
        super().__init__(message)
        self.fingerprint, self.stale = fingerprint, stale

    @property
    def consequences(self) -> dict[str, object]:
        """By the name that each has in the API's response."""
        return {}
