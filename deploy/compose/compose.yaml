# A whole cluster on one machine, with simulated GPUs. docs/deployment.md says how to use it.

x-godwit: &godwit
  image: ${GODWIT_IMAGE:-godwit:0.1.0}
  # `init` builds it.
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-init: &after-init
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

x-nats: &nats
  <<: *after-init
  image: ${NATS_IMAGE:-nats:2.10.27}

x-daemon: &daemon
  <<: [*godwit, *after-init]
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - bash
      - -ec
      - >-
        exec 3<>/dev/tcp/127.0.0.1/$${GODWIT_METRICS_LISTEN#*:};
        printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3; read -r _ code _ <&3; [ "$$code" = 200 ]
    interval: 5s
    timeout: 5s
    start_period: 2m

x-coordinator: &coordinator
  <<: *daemon
  environment:
    GODWIT_METRICS_LISTEN: 0.0.0.0:9470
    # Without TLS, so it is published only on this machine's loopback.
    GODWIT_HTTP_LISTEN: 0.0.0.0:7700
    GODWIT_HTTP_ALLOW_PLAIN: "true"

x-agent: &agent
  <<: *daemon
  # So that it can run each tenant's jobs as another user, who cannot read the logins.
  user: root
  cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
  environment:
    GODWIT_METRICS_LISTEN: 0.0.0.0:9471
    GODWIT_SIMULATE_GPUS: "2"
    GODWIT_SPOT: "true"

services:
  # Writes the passwords and certificates, the first time.
  init:
    <<: *godwit
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args: [BASE_IMAGE, BUILD_IMAGE]
    entrypoint: [sh, -ec]
    command:
      - |
        cd /etc/godwit
        if [ -e ready ]; then exit; fi
        find . -mindepth 1 -delete
        godwit init . --nats nats-1,nats-2,nats-3 --nodes agent-1,agent-2 \
          --store s3://godwit --store-endpoint http://s3:9000 --store-credentials store.env >/dev/null
        umask 077
        echo "AWS_ACCESS_KEY_ID=godwit" >store.env
        echo "AWS_SECRET_ACCESS_KEY=$$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" >>store.env
        touch ready
    volumes: ["settings:/etc/godwit"]

  nats-1:
    <<: *nats
    command: [--config, /etc/godwit/nats/nats-1.conf]
    volumes: ["settings:/etc/godwit:ro", "nats-1:/var/lib/godwit"]
  nats-2:
    <<: *nats
    command: [--config, /etc/godwit/nats/nats-2.conf]
    volumes: ["settings:/etc/godwit:ro", "nats-2:/var/lib/godwit"]
  nats-3:
    <<: *nats
    command: [--config, /etc/godwit/nats/nats-3.conf]
    volumes: ["settings:/etc/godwit:ro", "nats-3:/var/lib/godwit"]

  coordinator-a:
    <<: *coordinator
    command: [coordinator, --config, /etc/godwit/coordinators/a.toml]
    volumes: ["settings:/etc/godwit:ro", "coordinator-a:/var/lib/godwit"]
    ports: ["127.0.0.1:${PORT_A:-7700}:7700"]
  coordinator-b:
    <<: *coordinator
    command: [coordinator, --config, /etc/godwit/coordinators/b.toml]
    volumes: ["settings:/etc/godwit:ro", "coordinator-b:/var/lib/godwit"]
    ports: ["127.0.0.1:${PORT_B:-7701}:7700"]
  coordinator-c:
    <<: *coordinator
    command: [coordinator, --config, /etc/godwit/coordinators/c.toml]
    volumes: ["settings:/etc/godwit:ro", "coordinator-c:/var/lib/godwit"]
    ports: ["127.0.0.1:${PORT_C:-7702}:7700"]

  agent-1:
    <<: *agent
    hostname: agent-1
    command: [agent, --config, /etc/godwit/agents/agent-1.toml]
    volumes: ["settings:/etc/godwit:ro", "agent-1:/var/lib/godwit"]
  agent-2:
    <<: *agent
    hostname: agent-2
    command: [agent, --config, /etc/godwit/agents/agent-2.toml]
    volumes: ["settings:/etc/godwit:ro", "agent-2:/var/lib/godwit"]

  s3:
    <<: *after-init
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    entrypoint: [sh, -ec]
    # To MinIO on one disk, a folder is a bucket.
    command:
      - |
        . /etc/godwit/store.env
        export MINIO_ROOT_USER=$$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$$AWS_SECRET_ACCESS_KEY
        mkdir -p /data/godwit
        exec minio server /data
    environment: {MINIO_BROWSER: "off", MINIO_UPDATE: "off", MINIO_CALLHOME_ENABLE: "off"}
    volumes: ["settings:/etc/godwit:ro", "s3:/data"]

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.3}
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PORT_PROMETHEUS:-9090}:9090"]

  # The command line, as an admin: docker compose run --rm godwit ls
  godwit:
    <<: *godwit
    profiles: [commands]
    environment: {GODWIT_CONFIG: /etc/godwit/admins/admin.toml}
    working_dir: /work
    volumes: ["settings:/etc/godwit:ro", "${JOBS_DIR:-../../examples}:/work:ro"]

volumes:
  settings:
  nats-1:
  nats-2:
  nats-3:
  coordinator-a:
  coordinator-b:
  coordinator-c:
  agent-1:
  agent-2:
  s3:
  prometheus:
