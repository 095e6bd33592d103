"""Reads a YAML file without YAML's surprises: `no` stays a word, a date stays text, and a repeated key is an error."""

import re
from pathlib import Path
from typing import Any

import yaml

from judgestack_core.errors import Malformed

_KEPT_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("null", "float", "merge"))


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false)$"), list("tTfF"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?(0|[1-9][0-9]*)$"), list("-+0123456789"))


def load_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise Malformed(f"{path} cannot be read: {error.strerror}") from None
    except yaml.reader.ReaderError:
        raise Malformed(f"{path} is not UTF-8 text; save it as UTF-8", "not_utf8") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = (
            "; put quotes around text that starts with {{ or holds a colon" if "tab" not in repr(error.problem) else ""
        )
        raise Malformed(f"{path}{line}: {error.problem}{'' if 'twice' in str(error.problem) else hint}") from None
