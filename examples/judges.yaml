# judgestack apply examples/judges.yaml
dimensions: [plan]

judges:
  - name: Clear refund timeline
    type: binary
    prompt: |
      The user said: {{user_message}}
      The agent replied: {{agent_response}}
      Did the agent say when the refund will arrive?
    evaluation_settings:
      mode: continuous
      sampling_rate: 0.5
      filter: metadata.topic equals refunds

  - name: Blames the customer
    type: binary
    prompt: |
      The user said: {{user_message}}
      The agent replied: {{agent_response}}
      Did the agent blame the user?
    pass_on: no
    outcomes: {yes: blames, no: polite}

  - name: No tool failed
    rule: [tool_calls.error not_exists]
    evaluation_settings: {mode: continuous}

  - name: Thumbs
    source: external
    type: binary

behaviors:
  - name: Vague answer
    judge: Clear refund timeline
    options:
      - {name: vague, value: false, detected: true}

datasets:
  - name: Vague answers

alerts:
  - name: Timelines fell
    judge: Clear refund timeline
    condition: pass_rate < 0.9
    window: 1h
    dataset: Vague answers
    # slack_webhook_url: ${SLACK_WEBHOOK_URL}
