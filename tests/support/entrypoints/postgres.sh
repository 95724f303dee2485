#!/bin/sh
# Behaves like the entry point of the official PostgreSQL image.
set -eu
case ${1-} in -*) set -- postgres "$@" ;; esac
[ "$1" = postgres ] || exec "$@"

mkdir -p "$PGDATA"
chmod 700 "$PGDATA" || true
if [ "$(id -u)" = 0 ]; then
    chown -R postgres "$PGDATA" /run/postgresql
    exec setpriv --reuid=postgres --regid=postgres --init-groups "$0" "$@"
fi

if [ ! -s "$PGDATA/PG_VERSION" ]; then
    user=${POSTGRES_USER:-postgres}
    database=${POSTGRES_DB:-$user}
    method=${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}
    if [ -z "${POSTGRES_PASSWORD-}" ] && [ "$method" != trust ]; then
        echo "Error: a new database needs a password for its superuser. Set POSTGRES_PASSWORD." >&2
        exit 1
    fi
    password=$(mktemp)
    echo "${POSTGRES_PASSWORD-}" > "$password"
    initdb --username="$user" --pwfile="$password"
    rm "$password"
    echo "host all all all $method" >> "$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >> "$PGDATA/postgresql.conf"
    # This server answers on the unix socket only, and goes away again: it must not be taken for the real one.
    pg_ctl --wait --options="-c listen_addresses=''" start
    [ "$database" = postgres ] || psql --username="$user" --dbname=postgres --command="CREATE DATABASE \"$database\""
    pg_ctl --wait --mode=fast stop
fi
exec "$@"
