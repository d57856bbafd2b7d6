name: turnkeeper

services:
  gateway:
    image: turnkeeper
    pull_policy: build
    build: &build
      context: ../..
      dockerfile: deploy/Dockerfile
      args: [EXTRAS] # From .env, if it is there.
    # The same hostname and the same state volume prove to a new container that the old one is
    # dead, so it resumes at once instead of waiting for the lease.
    hostname: turnkeeper
    volumes:
      - state:/var/lib/turnkeeper
      - ./turnkeeper.toml:/etc/turnkeeper/turnkeeper.toml:ro
    env_file: [.env, {path: host.env, required: false}]
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 40s # recovery.drain, and ten seconds to hand over
    init: true # Reaps what an agent's tools leave behind.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # Runs the agent, whose work then outlives the gateway. Nothing depends on it: turns wait for it.
  host:
    image: turnkeeper-host
    pull_policy: build
    build: *build
    command: host default --listen 0.0.0.0:8090
    volumes:
      - state:/var/lib/turnkeeper # The gateway finds the host's token there.
      - ./turnkeeper.toml:/etc/turnkeeper/turnkeeper.toml:ro
    env_file: [{path: host.env, required: false}]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8090); c.request('GET', '/livez'); sys.exit(c.getresponse().status != 200)
    restart: unless-stopped
    stop_grace_period: 40s # recovery.drain, and ten seconds to end the agent
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # It has no password, so publish no port.
  redis:
    image: redis:7-alpine
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
    restart: unless-stopped

volumes:
  state:
  redis:
