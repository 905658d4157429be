"""What the client raises."""

from __future__ import annotations


class Error(Exception):
    """Anything that keeps the client from an answer, such as a missing setting."""


class Refused(Error):
    """The cluster said no, and would say so again.

    Attributes:
        code: Such as `invalid`, `unauthorized`, `forbidden`, `not_found` or `conflict`.
        field: The field at fault, where there is one.
    """

    def __init__(self, code: str, field: str | None, message: str) -> None:
        super().__init__(code, field, message)
        self.code, self.field, self.message = code, field, message

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class Unreachable(Error):
    """No coordinator answered in time. A change may have taken effect all the same."""
