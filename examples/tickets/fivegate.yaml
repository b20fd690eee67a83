inputs:
  support.responses:
    contract: ticket@1.0.0
    format: openai-chat
    start: earliest
    fields:
      id: {from: key}
      release: {header: prompt-version, optional: true}
