x-common: &common
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Unlike the default driver, this one rotates its files.
  logging: {driver: local}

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

secrets:
  predict_key:
    environment: MANYLEAF_PREDICT_KEY

volumes:
  models:
  metrics:
