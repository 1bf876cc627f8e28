# The collector runs this, and needs only the project's collector folder. See docs/operations.md.

name: hushgram-collector

services:
  nats:
    extends: {file: common.yaml, service: nats}
    command:
      - |
        COLLECTOR_TOKEN=$$(cat /run/secrets/collector.token)
        RELAY_TOKEN=$$(cat /run/secrets/relay.token)
        ANALYST_TOKEN=$$(cat /run/secrets/analyst.token)
        export COLLECTOR_TOKEN RELAY_TOKEN ANALYST_TOKEN
        exec nats-server --config /etc/nats/core-server.conf
    environment:
      SERVER_NAME: core
    secrets: [collector.token, relay.token, analyst.token]
    volumes:
      - ${PROJECT:?set PROJECT to the absolute path of the project's folder}/collector/tls:/tls:ro
      - ${PROJECT}/data/core:/data
    ports: ["4223:4222"]

  redis:
    extends: {file: common.yaml, service: confined}
    image: redis:8-alpine
    entrypoint: [sh, /etc/redis/start.sh, single]
    working_dir: /data
    environment:
      REDIS_PASSWORD_FILE: /run/secrets/redis.password
      REDIS_ADMIN_PASSWORD_FILE: /run/secrets/redis-admin.password
      REDIS_TLS_DIR: /tls
    secrets: [redis.password, redis-admin.password]
    volumes:
      - ../redis:/etc/redis:ro
      - ${PROJECT}/collector/tls:/tls:ro
      - ${PROJECT}/data/redis:/data
    tmpfs: [/tls/authority]
    networks: [store]

  aggregator:
    extends: {file: common.yaml, service: worker}
    command: [aggregator]
    environment:
      HUSHGRAM_CORE_URL: tls://nats:4222
      HUSHGRAM_REDIS: rediss://hushgram@redis:6379
      HUSHGRAM_PAGE_LISTEN: 0.0.0.0:8471
      HUSHGRAM_TLS_CERT: collector/tls/tls.crt
      HUSHGRAM_TLS_KEY: collector/tls/tls.key
      HUSHGRAM_TLS_CA: collector/tls/ca.crt
    volumes:
      - ${PROJECT}/collector:/project/collector:ro
      # Workers destroy a retired key once its last window is final.
      - ${PROJECT}/collector/keys:/project/collector/keys
    tmpfs: [/project/collector/tls/authority]
    networks: [default, store]
    # Each copy takes one port of the range for the page.
    ports: ["127.0.0.1:8480-8487:8471"]
    scale: 2
    depends_on:
      nats: {condition: service_healthy}
      redis: {condition: service_started}

networks:
  store: {internal: true}

secrets:
  collector.token: {file: "${PROJECT}/collector/collector.token"}
  relay.token: {file: "${PROJECT}/collector/relay.token"}
  analyst.token: {file: "${PROJECT}/collector/analyst.token"}
  redis.password: {file: "${PROJECT}/collector/redis.password"}
  redis-admin.password: {file: "${PROJECT}/data/redis-admin.password"}
