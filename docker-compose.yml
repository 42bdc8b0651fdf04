x-common: &common
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Unlike the default driver, this one rotates its files.
  logging: {driver: local}

# What the replicas and the workers of the shared profile have in common.
x-shared: &shared
  <<: *common
  build: .
  profiles: [shared]
  init: true
  stop_grace_period: 20s
  read_only: true
  # Uploads and jobs' tables pass through here.
  volumes: [/tmp]
  depends_on:
    postgres: {condition: service_healthy}
    store: {condition: service_healthy}

x-shared-settings: &shared-settings
  MANYLEAF_DATABASE_URL: postgresql://manyleaf:${SHARED_PASSWORD:-}@postgres/manyleaf
  MANYLEAF_MODELS: s3://manyleaf
  AWS_ENDPOINT: http://store:8333
  AWS_ACCESS_KEY_ID: manyleaf
  AWS_SECRET_ACCESS_KEY: ${SHARED_PASSWORD:-}

services:
  manyleaf:
    <<: *common
    build: .
    environment:
      MANYLEAF_API_KEY: ${MANYLEAF_API_KEY:?set it to a secret, such as the output of openssl rand -hex 32}
      MANYLEAF_PREDICT_KEY: ${MANYLEAF_PREDICT_KEY:?set it to a second secret, which Prometheus uses to read /metrics}
      MANYLEAF_WORKERS: ${MANYLEAF_WORKERS:-1}
    ports:
      - "127.0.0.1:${MANYLEAF_PORT:-8000}:8000"
    volumes:
      - models:/models
    read_only: true
    # The children of a worker that dies pass to process 1, which must reap them.
    init: true
    # The server drains requests for 8 seconds, and is gone in about 12.
    stop_grace_period: 20s

  # Not read_only: Compose could not then copy in a secret that comes from the environment.
  prometheus:
    <<: *common
    image: prom/prometheus:v3.13.3
    secrets: [predict_key]
    ports:
      - "127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"
    volumes:
      - ./monitoring/prometheus:/etc/prometheus:ro
      - metrics:/prometheus

  # No volume: Grafana reads the password only into a new database, so one that was kept would
  # outlive a change of password.
  grafana:
    <<: *common
    image: grafana/grafana:12.4.13
    profiles: [grafana]
    # Given no password, Grafana takes "admin". The check is made here since Compose would demand
    # a required variable even with the profile off.
    entrypoint:
      - sh
      - -c
      - ': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_ADMIN_PASSWORD to a secret}"; exec /run.sh'
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/manyleaf.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - "127.0.0.1:${GRAFANA_PORT:-3000}:3000"
    volumes:
      - ./monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    depends_on: [prometheus]

  replica:
    <<: *shared
    deploy: {replicas: 2}
    environment:
      <<: *shared-settings
      MANYLEAF_API_KEY: ${MANYLEAF_API_KEY:-}
      MANYLEAF_PREDICT_KEY: ${MANYLEAF_PREDICT_KEY:-}
      MANYLEAF_CONCURRENT_JOBS: 0
    ports:
      - "127.0.0.1:8001-8009:8000"

  worker:
    <<: *shared
    command: [worker]
    deploy: {replicas: 2}
    environment: *shared-settings
    healthcheck: {disable: true}

  # It refuses to start with an empty password, and the store waits for it.
  postgres:
    <<: *common
    image: postgres:17
    profiles: [shared]
    user: postgres
    environment:
      POSTGRES_USER: manyleaf
      POSTGRES_PASSWORD: ${SHARED_PASSWORD:-}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s

  store:
    <<: *common
    image: chrislusf/seaweedfs:4.18
    profiles: [shared]
    # Only its S3 port checks a key, so the others stay on the container's loopback.
    command: [server, -s3, -ip=127.0.0.1, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -master.telemetry=false]
    # Its start script gives the volume to its own user, and then becomes that user.
    cap_add: [CHOWN, SETGID, SETUID]
    environment:
      AWS_ACCESS_KEY_ID: manyleaf
      AWS_SECRET_ACCESS_KEY: ${SHARED_PASSWORD:-}
    volumes:
      - store:/data
    healthcheck:
      test: [CMD-SHELL, "printf 's3.bucket.create -name manyleaf\\ns3.bucket.list\\n' | weed shell | grep -q manyleaf"]
      interval: 10s
    depends_on:
      postgres: {condition: service_healthy}

secrets:
  predict_key:
    environment: MANYLEAF_PREDICT_KEY

volumes:
  models:
  metrics:
  database:
  store:
