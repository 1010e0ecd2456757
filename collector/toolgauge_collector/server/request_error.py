"""The exception that a request handler raises to send an error response."""


class RequestError(Exception):
    """A request is rejected with `http_status`.

    For an OTLP request, the text of `reason` before its first ": " names a stored counter. That text must
    stay the same between releases, and must contain nothing from the request.
    """

    def __init__(self, http_status: int, reason: str) -> None:
        super().__init__(reason)
        self.http_status = http_status
