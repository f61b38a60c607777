# A coordinator and its workers on one Docker host: see docs/deploy.md.
name: aiomr

x-aiomr: &aiomr
  build:
    context: .
    args:
      PYTHON: ${AIOMR_PYTHON:-3.11}
      PACKAGES: ${AIOMR_PACKAGES:-}
  user: ${AIOMR_USER:-1000:1000}
  environment:
    AIOMR_URL: http://coordinator:7070
    AIOMR_TOKEN: ${AIOMR_TOKEN:?set AIOMR_TOKEN to a secret, such as the output of openssl rand -hex 24}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  coordinator:
    <<: *aiomr
    command: [coordinator, --host, 0.0.0.0, --state-dir, /state/coordinator]
    ports: ["127.0.0.1:${AIOMR_PORT:-7070}:7070"]
    volumes: ["state:/state", &data "${AIOMR_DATA:-./data}:/data"]
    healthcheck:
      <<: *health
      # Not urllib, which would go through any proxy that Docker sets for its containers.
      test:
        - CMD
        - python3
        - -c
        - |
          import http.client, sys
          server = http.client.HTTPConnection("127.0.0.1", 7070)
          server.request("GET", "/healthz")
          sys.exit(server.getresponse().status != 200)

  worker:
    <<: *aiomr
    command: [worker, --port, "7071", --work-dir, /work, --slots, "${AIOMR_SLOTS:-2}", --memory, "${AIOMR_MEMORY:-2GB}"]
    volumes: [*data]
    depends_on:
      coordinator:
        condition: service_healthy
    stop_grace_period: 30s # a worker drains for 25 s at most
    healthcheck:
      <<: *health
      test:
        - CMD
        - python3
        - -c
        - |
          import http.client, socket, sys
          server = http.client.HTTPConnection(socket.gethostname(), 7071)
          server.request("GET", "/healthz")
          sys.exit(server.getresponse().status != 200)

volumes:
  state:
