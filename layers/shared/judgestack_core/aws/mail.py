"""The mail port on SES."""

from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from judgestack_core.aws.clients import Clients, error_code, translated
from judgestack_core.errors import Invalid

if TYPE_CHECKING:
    from email.message import EmailMessage

_FINAL = ("MessageRejected", "MailFromDomainNotVerifiedException", "BadRequestException", "AccessDeniedException")


class SesMailer:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def send(self, message: EmailMessage) -> None:
        with translated("SES"):
            try:
                self._clients["sesv2"].send_email(
                    FromEmailAddress=str(message["From"]),
                    Destination={"ToAddresses": [address.addr_spec for address in message["To"].addresses]},
                    Content={"Raw": {"Data": message.as_bytes()}},
                )
            except ClientError as error:
                if error_code(error) in _FINAL:
                    raise Invalid(f"SES refused the mail ({error_code(error)}); is the sender verified?") from error
                raise
