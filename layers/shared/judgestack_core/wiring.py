"""The one place where adapters are chosen. Nothing is built until a handler asks for it."""

import os
from collections.abc import Mapping

from judgestack_core.domain import jsontext
from judgestack_core.domain.base import validate
from judgestack_core.providers import known
from judgestack_core.providers.catalog import Catalog
from judgestack_core.providers.config import ModelsConfig
from judgestack_core.services.context import Stack
from judgestack_core.settings import Settings
from judgestack_core.store.root import Store

_current: Stack | None = None


def stack() -> Stack:
    """The stack that local mode installed, or else the one on AWS."""
    global _current
    _current = _current or on_aws(os.environ)
    return _current


def install(replacement: Stack | None) -> None:
    global _current
    _current = replacement


def on_aws(environment: Mapping[str, str]) -> Stack:
    # Imported here so that local mode never loads boto3.
    from judgestack_core.aws.blobs import S3Blobs
    from judgestack_core.aws.clients import Clients
    from judgestack_core.aws.mail import SesMailer
    from judgestack_core.aws.queues import SqsQueues
    from judgestack_core.aws.secrets import ManagedSecrets
    from judgestack_core.aws.table import DynamoTable

    clients = Clients(environment.get("JUDGESTACK_AWS_STAND_IN") or environment.get("AWS_ENDPOINT_URL") or None)
    config = validate(ModelsConfig, jsontext.load(environment.get("JUDGESTACK_MODELS") or "{}"))
    config.tiers |= {
        tier: name
        for tier in ("fast", "medium", "max")
        if (name := environment.get(f"JUDGESTACK_{tier.upper()}_MODEL"))
    }
    return Stack(
        store=Store(
            DynamoTable(clients, environment["JUDGESTACK_TABLE"]),
            S3Blobs(clients, environment["JUDGESTACK_BUCKET"]),
            SqsQueues(clients, environment),
        ),
        secrets=ManagedSecrets(clients, environment),
        mailer=SesMailer(clients),
        settings=Settings.from_environment(environment),
        catalog=Catalog(config, known.bedrock_tiers(environment.get("AWS_REGION", "")), environment),
    )
