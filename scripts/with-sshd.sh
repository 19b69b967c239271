#!/usr/bin/env bash
# Runs a command beside an sshd on 127.0.0.1:2222, which takes the key /run/ssh/client.
# It is for a sandbox that has a /run, a network and processes of its own.
#
# usage: scripts/with-sshd.sh OPENSSH_BIN COMMAND...
#   FAR_TMP   a folder that sshd and its commands see as /tmp
set -euo pipefail

mkdir /run/ssh
for key in host client; do
  "$1/ssh-keygen" -q -t ed25519 -N '' -f "/run/ssh/$key"
done
apart=()
if [[ -n ${FAR_TMP:-} ]]; then
  # These two may lie in /tmp.
  apart=(bwrap --dev-bind / / --bind "$FAR_TMP" /tmp --bind "$HOME" "$HOME" --ro-bind "${1%/*}" "${1%/*}")
fi
# It returns once it listens.
"${apart[@]}" "$1/sshd" -f /dev/null -h /run/ssh/host -o ListenAddress=127.0.0.1:2222 -o PidFile=none \
  -o AuthorizedKeysFile=/run/ssh/client.pub -o StrictModes=no -o MaxStartups=100 \
  -o PerSourcePenalties=no
exec "${@:2}"
