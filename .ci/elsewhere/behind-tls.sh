#!/usr/bin/env bash
# Runs a server that listens on 127.0.0.2:PORT, and once it does, stunnel in front of it on 127.0.0.1.
#
# usage: .ci/elsewhere/behind-tls.sh FOLDER_OF_KEYS PORT SERVER...
set -euo pipefail

proxy() {
  until (: <>"/dev/tcp/127.0.0.2/$2") 2>/dev/null; do sleep 0.02; done
  exec stunnel -fd 0 <<END
foreground = quiet
syslog = no
pid =
[mcp]
accept = 127.0.0.1:$2
connect = 127.0.0.2:$2
cert = $1/proxy.pem
key = $1/proxy.key
TIMEOUTclose = 0
END
}

# As an orphan, since the server would take a child for its own.
(proxy "$1" "$2" &)
exec "${@:3}"
