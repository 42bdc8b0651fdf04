#!/usr/bin/env bash
# Runs a command beside a new PostgreSQL and a new S3 server, both on loopback.
# It needs PostgreSQL's programs (Debian's are found) and SeaweedFS's weed. One test starts PgBouncer.
set -euo pipefail
PATH=$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
hash initdb weed curl

read -r database s3 master volume filer a b c d < <(python3 -c '
import socket
print(*(own.getsockname()[1] for own in [socket.create_server(("127.0.0.1", 0)) for _ in range(9)]))')
folder=$(mktemp -d)
mkdir "$folder/database" "$folder/store"

# PostgreSQL will not run as root.
as_owner=""
if ((EUID == 0)); then
    as_owner="setpriv --reuid nobody --regid nogroup --clear-groups"
    chmod 755 "$folder" && chown nobody "$folder/database"
fi
cat >"$folder/pg_ctl" <<SCRIPT
#!/bin/sh
cd / && exec $as_owner $(command -v pg_ctl) --silent --pgdata $folder/database/data \
    --log $folder/database/log --options "-h 127.0.0.1 -p $database -k ''" "\$@"
SCRIPT
chmod +x "$folder/pg_ctl"

stop() {
    "$folder/pg_ctl" stop --mode immediate || true
    [[ -z ${TEST_STORE_PID:-} ]] || { kill -KILL "$TEST_STORE_PID" && wait "$TEST_STORE_PID"; } 2>/dev/null || true
    rm -rf "$folder"
}
trap stop EXIT

unset "${!AWS_@}"
export AWS_ACCESS_KEY_ID=tests AWS_SECRET_ACCESS_KEY=tests AWS_REGION=us-east-1
export AWS_ENDPOINT=http://127.0.0.1:$s3
weed server -s3 -ip=127.0.0.1 -dir="$folder/store" -master.telemetry=false -s3.port.iceberg=0 \
    -master.volumeSizeLimitMB=256 -volume.max=32 \
    -s3.port="$s3" -master.port="$master" -volume.port="$volume" -filer.port="$filer" \
    -s3.port.grpc="$a" -master.port.grpc="$b" -volume.port.grpc="$c" -filer.port.grpc="$d" \
    -s3.localSocket="$folder/s3.sock" -filer.localSocket="$folder/filer.sock" \
    >"$folder/store.log" 2>&1 &
export TEST_STORE_PID=$! TEST_PG_CTL=$folder/pg_ctl
export TEST_POSTGRES_URL=postgresql://tests@127.0.0.1:$database/postgres TEST_BUCKET_URL=s3://tests

(cd / && $as_owner initdb --no-sync --auth trust --username tests -E UTF8 "$folder/database/data" >/dev/null)
"$TEST_PG_CTL" start
curl --silent --show-error --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors \
    --aws-sigv4 aws:amz:us-east-1:s3 --user tests:tests --request PUT "$AWS_ENDPOINT/tests" \
    2>>"$folder/store.log" || { tail "$folder/store.log"; exit 1; }
"$@"
