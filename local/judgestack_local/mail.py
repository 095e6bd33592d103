"""The mail port on SMTP."""

from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from judgestack_core.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from email.message import EmailMessage

TIMEOUT_SECONDS = 15


class SmtpMailer:
    """`smtp://host:25`, or `smtps://user:password@host:465`. With a password, `smtp://` needs STARTTLS."""

    def __init__(self, url: str | None) -> None:
        self._url = urlsplit(url or "")

    def send(self, message: EmailMessage) -> None:
        import smtplib
        import ssl

        url = self._url
        if not url.hostname:
            raise Invalid("the operator has not set JUDGESTACK_SMTP_URL")
        try:
            if url.scheme == "smtps":
                server: smtplib.SMTP = smtplib.SMTP_SSL(
                    url.hostname, url.port or 465, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context()
                )
            else:
                server = smtplib.SMTP(url.hostname, url.port or 25, timeout=TIMEOUT_SECONDS)
            with server:
                if url.username:
                    if url.scheme != "smtps":
                        server.starttls(context=ssl.create_default_context())
                    server.login(unquote(url.username), unquote(url.password or ""))
                server.send_message(message)
        except OSError as error:
            raise Unavailable(f"the mail server did not take the message ({type(error).__name__})") from error
