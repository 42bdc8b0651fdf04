#!/usr/bin/env bash
# Checks the Prometheus and Compose files. It needs promtool and Compose, but no container engine.
set -euo pipefail
cd "$(dirname "$0")/.."

# A full check would also want the key's file, which exists only in the container.
promtool check config --syntax-only monitoring/prometheus/prometheus.yml
promtool check rules --lint-fatal monitoring/prometheus/alerts.yml
promtool test rules monitoring/prometheus/alerts.test.yml

# The caller's own keys and profiles must not decide the outcome.
unset COMPOSE_PROFILES GRAFANA_ADMIN_PASSWORD
export MANYLEAF_API_KEY=full MANYLEAF_PREDICT_KEY=predict

compose() {
    ${COMPOSE:-docker compose} --file docker-compose.yml --env-file /dev/null "$@"
}

diff <(compose config --services | sort) <(printf '%s\n' manyleaf prometheus)
diff <(compose --profile grafana config --services | sort) <(printf '%s\n' grafana manyleaf prometheus)
diff <(compose --profile shared config --services | sort) \
    <(printf '%s\n' manyleaf postgres prometheus replica store worker)

for key in MANYLEAF_API_KEY MANYLEAF_PREDICT_KEY; do
    if refusal=$(export "$key="; compose config --quiet 2>&1) || [[ $refusal != *$key* ]]; then
        echo "Compose must refuse an empty $key, and name it" >&2
        exit 1
    fi
done
echo "docker-compose.yml is valid with each profile, and needs both keys"
