# What the services of edge.yaml and collector.yaml extend.

services:
  confined:
    # Secrets have mode 0600, so containers run as the user who owns the project's folder.
    user: ${OWNER:?set OWNER to UID:GID of the project's folder}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  nats:
    extends: confined
    image: nats:2.15.3-alpine
    entrypoint: [sh, -ec]
    environment:
      LISTEN: 0.0.0.0:4222
      MONITOR: 127.0.0.1:8222
      STORE_DIR: /data
      GOGC: "400"
      GOMEMLIMIT: 3GiB
      TLS_CERT: /tls/tls.crt
      TLS_KEY: /tls/tls.key
    volumes: ["../nats:/etc/nats:ro"]
    # An empty folder covers the authority's key, here and in the other services.
    tmpfs: [/tls/authority]
    healthcheck:
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 5m

  worker:
    extends: confined
    image: hushgram:local
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    # A worker takes up to 10 s to finish what it holds.
    stop_grace_period: 20s
    mem_limit: 512m
    environment:
      HUSHGRAM_HEALTH_LISTEN: 0.0.0.0:8472
