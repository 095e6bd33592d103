"""Finds the GGUF file that a `local/...` reference names, downloading it from its publisher if need be."""

import os
import sys
import tempfile
from pathlib import Path

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants

from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import DAY
from judgestack_core.errors import NotFound
from judgestack_core.providers.known import EMBEDDED_MODEL
from judgestack_local.conversion import convert

_SIZES = {EMBEDDED_MODEL: "6.2 GB to download, and 1.9 GB on disk afterwards"}
_SOURCE_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors"]
_PREFERRED_QUANTIZATIONS = ("q8_0", "q4_k_m", "")


def gguf_file(name: str) -> Path:
    """`name` is a path, `owner/repository/file.gguf`, or `owner/repository`."""
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    owner, _, rest = name.partition("/")
    repository, _, filename = rest.partition("/")
    if not owner or not repository or repository.endswith(".gguf") or owner.startswith((".", "~")):
        raise NotFound(f"there is no file {name}, and it is not a hub repository such as owner/name")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "judgestack"
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / f"{repository}-{digest(name, length=8)}.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            size = _SIZES.get(f"local/{name}", "the progress bar shows its size")
            print(f"Downloading {name} from huggingface.co into {cache}, once: {size}.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _fetch(f"{owner}/{repository}", filename, Path(scratch)).replace(path)
    return path


def _fetch(repository: str, filename: str, scratch: Path) -> Path:
    # People set this to a huge number to mean "no limit", and httpcore2 2.19 overflows past 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, DAY)
    if not filename and "gguf" in repository.lower():
        files = [each for each in huggingface_hub.list_repo_files(repository) if each.endswith(".gguf")]
        filename = next((each for kind in _PREFERRED_QUANTIZATIONS for each in files if kind in each.lower()), "")
    if filename:
        return Path(huggingface_hub.hf_hub_download(repository, filename, local_dir=scratch))
    huggingface_hub.snapshot_download(repository, allow_patterns=_SOURCE_FILES, local_dir=scratch)
    convert(scratch, scratch / "converted.gguf")
    return scratch / "converted.gguf"
