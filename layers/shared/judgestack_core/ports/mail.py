"""Outgoing mail."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from email.message import EmailMessage


class Mailer(Protocol):
    def send(self, message: EmailMessage) -> None:
        """Raises `Unavailable` if another try may work, and `Invalid` if it cannot."""
