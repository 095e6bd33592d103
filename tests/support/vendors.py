"""Setting up models, and holding requests to the vendors' own types."""

import json

import anthropic.types.message_create_params
import botocore.session
import openai.types.chat.completion_create_params
from botocore.validate import validate_parameters
from pydantic import TypeAdapter

from judgestack_core.domain.base import validate
from judgestack_core.providers.catalog import Catalog
from judgestack_core.providers.config import ModelsConfig
from tests.support.asking import MODELS


def configure(service, model, **config):
    service.stack.catalog = Catalog(
        validate(ModelsConfig, config), {"fast": MODELS[0]}, model.environment | {"AWS_REGION": "us-east-1"}
    )


def check_against_the_vendors_types(call):
    if call.api == "bedrock":
        shape = (
            botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
        )
        return validate_parameters(call.body | {"modelId": "m"}, shape)
    params = {
        "openai": openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
        "anthropic": anthropic.types.message_create_params.MessageCreateParamsNonStreaming,
    }[call.api]
    adapter = TypeAdapter(params)
    # Validation drops unknown fields, so anything that does not come back is not in the vendor's types.
    assert json.loads(json.dumps(adapter.validate_python(call.body), default=list)) == call.body
    return None
