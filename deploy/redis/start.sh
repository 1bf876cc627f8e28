#!/bin/sh
# Starts Redis in the current folder with the configuration beside this script:
#
#   start.sh single|cluster [OPTION...]
#   start.sh sentinel [OPTION...]         watches REDIS_PRIMARY, given as "HOST PORT"
#
# REDIS_PASSWORD_FILE holds the aggregators' password, and REDIS_ADMIN_PASSWORD_FILE that of
# replicas, sentinels and the operator. With REDIS_TLS_DIR, a folder of tls.crt, tls.key and
# ca.crt, it speaks only TLS, and the option "--tls-auth-clients yes" demands client certificates.
# REDIS_PORT defaults to 6379, and REDIS_SERVER to redis-server.
set -eu
umask 077
shipped=$(cd "$(dirname "$0")" && pwd)
role=$1
shift
port=${REDIS_PORT:-6379}
admin=$(tr -d '\r\n' <"$REDIS_ADMIN_PASSWORD_FILE")
worker=$(tr -d '\r\n' <"$REDIS_PASSWORD_FILE")
: "${admin:?its password file is empty}" "${worker:?its password file is empty}"

digest() { printf %s "$1" | sha256sum | cut -d ' ' -f 1; }

case $role in
single | cluster)
  users=redis.acl
  first="include \"$shipped/redis.conf\""
  [ "$role" = single ] || first="$first
include \"$shipped/cluster.conf\""
  credentials="masteruser admin
masterauth \"$admin\""
  ;;
sentinel)
  users=sentinel.acl
  first="sentinel monitor hushgram $REDIS_PRIMARY 2
$(cat "$shipped/sentinel.conf")
sentinel auth-user hushgram admin
sentinel auth-pass hushgram \"$admin\"
sentinel sentinel-user admin
sentinel sentinel-pass \"$admin\""
  credentials=
  set -- --sentinel "$@"
  ;;
*)
  echo "start.sh: there is no role $role; use single, cluster or sentinel" >&2
  exit 2
  ;;
esac

sed "s/WORKER_HASH/$(digest "$worker")/; s/ADMIN_HASH/$(digest "$admin")/" "$shipped/$users" >users.acl
# Redis records a failover in this file, so a restart must keep it.
[ -f node.conf ] || printf '%s\n' "$first" >node.conf

if [ -n "${REDIS_TLS_DIR:-}" ]; then
  set -- --port 0 --tls-port "$port" --tls-auth-clients no --tls-replication yes --tls-cluster yes \
    --tls-cert-file "$REDIS_TLS_DIR/tls.crt" --tls-key-file "$REDIS_TLS_DIR/tls.key" --tls-ca-cert-file "$REDIS_TLS_DIR/ca.crt" "$@"
else
  set -- "$@" --port "$port"
fi

# Passwords go through standard input, where a list of processes does not show them.
exec "${REDIS_SERVER:-redis-server}" node.conf "$@" --aclfile "$PWD/users.acl" - <<EOF
$credentials
EOF
