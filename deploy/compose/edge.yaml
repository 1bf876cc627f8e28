# The edge's operator runs this, and needs only the project's edge folder. See docs/operations.md.

name: hushgram-edge

services:
  nats:
    extends: {file: common.yaml, service: nats}
    command:
      - |
        RELAY_TOKEN=$$(cat /run/secrets/relay.token)
        GATE_TOKEN=$$(cat /run/secrets/gate.token)
        GATE_ISSUER=$$(cat /run/secrets/gate.pub)
        export RELAY_TOKEN GATE_TOKEN GATE_ISSUER
        exec nats-server --config /etc/nats/edge-server.conf
    environment:
      SERVER_NAME: edge
    secrets: [relay.token, gate.token, gate.pub]
    volumes:
      - ${PROJECT:?set PROJECT to the absolute path of the project's folder}/edge/tls:/tls:ro
      - ${PROJECT}/data/edge:/data
    ports: ["4222:4222"]
    # A stock server's complaints about a client name its address.
    logging: {driver: none}

  relay:
    extends: {file: common.yaml, service: worker}
    command: [relay]
    environment:
      HUSHGRAM_EDGE_URL: tls://nats:4222
      HUSHGRAM_CORE_URL: ${CORE_URL:?set CORE_URL to the collector's address, such as tls://core.example.com:4223}
      HUSHGRAM_GATE: "true"
      HUSHGRAM_HTTP_LISTEN: 0.0.0.0:8470
      HUSHGRAM_TLS_CERT: edge/tls/tls.crt
      HUSHGRAM_TLS_KEY: edge/tls/tls.key
      HUSHGRAM_TLS_CA: edge/tls/ca.crt
    volumes:
      - ${PROJECT}/edge:/project/edge:ro
      # Whole windows are shuffled on disk.
      - ${PROJECT}/data/scratch:/tmp
    tmpfs: [/project/edge/tls/authority]
    ports: ["8470:8470"]
    depends_on:
      nats: {condition: service_healthy}

secrets:
  relay.token: {file: "${PROJECT}/edge/relay.token"}
  gate.token: {file: "${PROJECT}/edge/gate.token"}
  gate.pub: {file: "${PROJECT}/edge/gate.pub"}
