# One machine: Redis, a TLS proxy, the server and its workers. See docs/cluster.md.
name: outerfold

x-broker: &broker redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0

x-worker: &worker
  environment:
    OUTERFOLD_BROKER: *broker
    OUTERFOLD_SERVER: http://server:8350
    OUTERFOLD_WORKER_TOKEN: ${OUTERFOLD_WORKER_TOKEN:?set it in deploy/.env}
  depends_on: [redis, server]
  init: true
  restart: unless-stopped
  # Time to finish running tasks.
  stop_grace_period: 10m

services:
  redis:
    image: redis:7
    # Nothing is saved, since Redis holds nothing that a restart could lose.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}", --save, ""]
    restart: unless-stopped

  server:
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [serve, --host, 0.0.0.0, --name, server, --name, "${OUTERFOLD_NAME:-localhost}"]
    environment:
      OUTERFOLD_BROKER: *broker
      OUTERFOLD_TOKEN: ${OUTERFOLD_TOKEN:?set it in deploy/.env}
      OUTERFOLD_WORKER_TOKEN: ${OUTERFOLD_WORKER_TOKEN:?set it in deploy/.env}
    volumes: ["home:/data"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8350/healthz')"]
    init: true
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment:
      OUTERFOLD_NAME: ${OUTERFOLD_NAME:-localhost}
      UPSTREAM: server:8350
    ports: ["443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    restart: unless-stopped

  cpu-worker:
    <<: *worker
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [worker, --pool, cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: deploy/Dockerfile, target: cuda}
    command: [worker, --pool, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu, compute, utility]}]

volumes:
  home:
  certificates:
