#!/bin/sh
# Makes a certificate, good for a year as server and as client, from a private authority:
#
#   certificate.sh FOLDER NAME...   for these host names or IP addresses
#   certificate.sh FOLDER           renews it, with the names that it has
#
# It writes tls.crt, tls.key and ca.crt. The first run also makes the authority, which lasts for
# 30 years because apps bundle its ca.crt. The authority is kept in FOLDER/authority, or in the
# folder that AUTHORITY names. Only this script needs it, so keep it off the servers.
set -eu
umask 077
fail() { echo "certificate.sh: $1" >&2; exit 1; }
[ $# -ge 1 ] || { echo "usage: certificate.sh FOLDER [NAME...]" >&2; exit 2; }
folder=$1
shift
authority=${AUTHORITY:-$folder/authority}

names=
for name; do
  case $name in
  '' | *[!A-Za-z0-9.:*_-]*) fail "'$name' is not a host name or an IP address" ;;
  *:*) names="$names,IP:$name" ;;
  *[!0-9.]*) names="$names,DNS:$name" ;;
  *) names="$names,IP:$name" ;;
  esac
done
names=${names#,}
if [ -z "$names" ]; then
  [ -f "$folder/tls.crt" ] || fail "there is no $folder/tls.crt to renew; give the names for a new one"
  names=$(openssl x509 -in "$folder/tls.crt" -noout -ext subjectAltName | sed '1d; s/IP Address/IP/g; s/ //g')
fi

# The Compose samples hide FOLDER/authority from their containers, so it must exist.
mkdir -p "$folder/authority" "$authority"
work=$(mktemp -d "$folder/authority/.new-XXXXXX")
trap 'rm -rf "$work"' EXIT

# The empty configuration keeps the system's default extensions out.
issue() {
  said=$(openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
    -addext subjectKeyIdentifier=hash "$@" 2>&1) || fail "$said"
}

if [ ! -e "$authority/ca.key" ]; then
  if [ -e "$folder/ca.crt" ] || [ -e "$folder/tls.key" ]; then
    fail "$authority has no ca.key, and clients would not trust a new authority; set AUTHORITY to the folder that has it, or start again in an empty folder"
  fi
  issue -days 10958 -subj "/CN=Hushgram authority $(openssl rand -hex 4)" -keyout "$work/ca.key" -out "$work/ca.crt" \
    -addext basicConstraints=critical,CA:TRUE,pathlen:0 -addext keyUsage=critical,keyCertSign,cRLSign
  mv "$work/ca.crt" "$work/ca.key" "$authority"
fi

issue -days 365 -subj /CN=Hushgram -CA "$authority/ca.crt" -CAkey "$authority/ca.key" -keyout "$work/tls.key" -out "$work/tls.crt" \
  -addext "subjectAltName=$names" -addext authorityKeyIdentifier=keyid -addext basicConstraints=critical,CA:FALSE \
  -addext keyUsage=critical,digitalSignature -addext extendedKeyUsage=serverAuth,clientAuth

# An existing ca.crt stays, since the operator may have added other authorities to it.
[ -e "$folder/ca.crt" ] || cp "$authority/ca.crt" "$folder/ca.crt"
openssl verify -x509_strict -CAfile "$folder/ca.crt" "$work/tls.crt" >/dev/null 2>&1 ||
  fail "$folder/ca.crt does not vouch for the authority in $authority, or that one has expired; set AUTHORITY to the right folder"
mv "$work/tls.key" "$work/tls.crt" "$folder"
