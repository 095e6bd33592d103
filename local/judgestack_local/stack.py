"""The stack on one machine: the ports on a data folder, and settings from flags and the environment."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from judgestack_core.domain import limits
from judgestack_core.domain.base import validate
from judgestack_core.domain.judges.judge import TIERS
from judgestack_core.errors import Conflict, Invalid
from judgestack_core.files.yaml_text import load_yaml
from judgestack_core.ports.queues import Queues
from judgestack_core.providers.catalog import Catalog
from judgestack_core.providers.config import ModelsConfig
from judgestack_core.providers.known import EMBEDDED_MODEL
from judgestack_core.services.accounts.keys import new_secret
from judgestack_core.services.context import Stack
from judgestack_core.settings import Settings
from judgestack_core.store.root import Store
from judgestack_local.blobs import FileBlobs
from judgestack_local.embedded import EmbeddedModels
from judgestack_local.mail import SmtpMailer
from judgestack_local.queues import SqliteQueues
from judgestack_local.table import SqliteTable

KEY_FILE = "admin.key"


@dataclass
class LocalSecrets:
    key: str
    environment: Mapping[str, str]

    def admin_key(self) -> str:
        return self.key

    def provider_key(self, name: str) -> str | None:
        return self.environment.get(name)


class Setup(NamedTuple):
    """What all the processes of one server have in common."""

    folder: Path
    settings: Settings
    catalog: Catalog
    started_at: float

    def open(self, queues: Queues, environment: Mapping[str, str]) -> tuple[SqliteTable, FileBlobs, Stack]:
        table, blobs = SqliteTable(self.folder / "judgestack.db"), FileBlobs(self.folder / "blobs")
        admin_key = environment.get("JUDGESTACK_API_KEY") or _kept_key(self.folder / KEY_FILE)
        stack = Stack(
            store=Store(table, blobs, queues, self.settings.text_in_memory),
            secrets=LocalSecrets(admin_key, environment),
            mailer=SmtpMailer(environment.get("JUDGESTACK_SMTP_URL")),
            settings=self.settings,
            catalog=self.catalog,
            intake=limits.ON_ONE_MACHINE,
            sole_server_since=self.started_at,
        )
        return table, blobs, stack


class LocalStack:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        catalog: Catalog,
        environment: Mapping[str, str],
        clock: Callable[[], float] = time.time,
    ) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = FileLock(folder / "serve.lock", thread_local=False)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise Conflict(f"another `judgestack serve` is using {folder}; stop it, or pass another --data") from None
        except OSError as error:
            raise Invalid(f"the data folder {folder} cannot be used: {error.strerror}") from None
        self.setup = Setup(folder, settings, catalog, started_at=clock())
        self.queues = SqliteQueues(folder / "queues.db", clock, settings.text_in_memory)
        self.table, self.blobs, self.stack = self.setup.open(self.queues, environment)
        self.embedded = EmbeddedModels()
        self.stack.clock, self.stack.start_embedded = clock, self.embedded.start
        _ = self.stack.organization  # Refuses a store from a newer release before anything is served.

    def close(self) -> None:
        self.stack.stop_model_calls()
        self.table.close()
        self.queues.close()
        self._lock.release()


def _kept_key(path: Path) -> str:
    if not path.exists() or not path.stat().st_size:
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(new_secret() + "\n")
    return path.read_text().strip()


def local_catalog(model: str | None, models_file: Path | None, environment: Mapping[str, str]) -> Catalog:
    """With neither a model nor tiers in the file, the embedded model judges, whatever keys the environment has."""
    config = validate(ModelsConfig, load_yaml(models_file) or {}) if models_file else ModelsConfig()
    if model:
        config.tiers = {}
    return Catalog(config, dict.fromkeys(TIERS, model or config.tiers.get("fast") or EMBEDDED_MODEL), environment)
