# judgestack serve --models examples/models.yaml
tiers:
  fast: ollama/llama3.2
  medium: azure/judge
  max: anthropic/claude-opus-5-6

endpoints:
  azure:
    base_url: https://my-resource.openai.azure.com/openai/v1
    api_key_name: AZURE_OPENAI_API_KEY
    api_key_header: api-key
  gemini:
    base_url: https://generativelanguage.googleapis.com/v1beta/openai
    api_key_name: GEMINI_API_KEY
  vllm:
    base_url: http://127.0.0.1:8000/v1
  ollama:
    base_url: http://127.0.0.1:11434/v1
    defaults:
      context_tokens: 16384 # As OLLAMA_CONTEXT_LENGTH is set on that server.
      max_concurrency: 4
      own_schema: true # Small models do better with it.
      prices: {input: 0, output: 0}

models:
  azure/judge:
    name: my-deployment
    token_limit_field: max_completion_tokens
    prices: {input: 1, output: 5}
