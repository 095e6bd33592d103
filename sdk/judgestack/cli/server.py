"""The commands that run the service."""

from pathlib import Path
from typing import Annotated

import typer

from judgestack.cli.common import given
from judgestack.cli.output import say
from judgestack.errors import JudgestackError

Model = Annotated[
    str | None,
    typer.Option(help="Sends every tier to this model, such as openai/gpt-6-luna. By default, the embedded one."),
]
ModelsFile = Annotated[
    Path | None,
    typer.Option("--models", envvar="JUDGESTACK_MODELS_FILE", help="A YAML file of tiers, endpoints and models."),
]


def _needs_extra(error: ImportError) -> JudgestackError:
    return JudgestackError(f"the service needs the `server` or `local` extra, as in: pip install '.[local]' ({error})")


def serve(
    host: str = "127.0.0.1",
    port: int = 8400,
    data: Annotated[Path, typer.Option(help="The folder that holds everything.")] = Path(".judgestack"),
    model: Model = None,
    models_file: ModelsFile = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="The most model calls in flight. 256 by default.")
    ] = None,
    allow_private_webhooks: Annotated[
        bool, typer.Option("--allow-private-webhooks", help="Let alerts post to private addresses.")
    ] = False,
) -> None:
    """Run the whole service on this machine."""
    import os
    import shlex

    try:
        from judgestack_local.server import Server
    except ImportError as error:
        raise _needs_extra(error) from None
    settings = given(concurrency=concurrency, allow_private_webhooks=allow_private_webhooks or None)
    with Server(host, port, data, model, models_file, **settings) as server:
        say(f"Judgestack is serving at {server.url}, judging with {server.local.stack.catalog.tiers['fast']}.")
        if not os.environ.get("JUDGESTACK_API_KEY"):
            say(
                f"To use it: export JUDGESTACK_BASE_URL={server.url} JUDGESTACK_API_KEY=$(cat "
                f"{shlex.quote(str(data.resolve() / 'admin.key'))})"
            )
        server.wait_for_signal()


def demo(model: Model = None, models_file: ModelsFile = None) -> None:
    """Start the service, create three judges, and print a real model's verdicts."""
    try:
        from judgestack_local.demo import run
    except ImportError as error:
        raise _needs_extra(error) from None
    run(model, models_file)
