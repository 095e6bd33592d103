judges:
  - name: Clear refund timeline
    type: binary
    prompt: |
      The user said: {{user_message}}
      The agent replied: {{agent_response}}
      Did the agent say when the refund will arrive?

  - name: Sales pitch
    type: binary
    prompt: |
      The user said: {{user_message}}
      The agent replied: {{agent_response}}
      Did the agent change the subject to advertise something?
    pass_on: no
    outcomes: {yes: advertises, no: on topic}

  - name: Sentiment
    type: classification
    prompt: |
      The user said: {{user_message}}
      What is the sentiment of the user's message?
    categories:
      - {name: positive, description: pleased or grateful}
      - {name: neutral, description: a plain question or request}
      - {name: negative, description: angry or disappointed}

  - name: Helpfulness
    type: score
    score_min: 1
    score_max: 5
    prompt: |
      The user said: {{user_message}}
      The agent replied: {{agent_response}}
      Rate how helpful the agent's reply is, from 1 (no help) to 5 (solves the problem).
