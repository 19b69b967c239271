#!/usr/bin/env bash
# Stands in for a linker or an archiver that this machine lacks, where code is only to be compiled and
# never run.
set -euo pipefail

until [[ $1 == -o || $1 == /OUT:* || $1 == -out:* ]]; do shift; done
if [[ $1 == -o ]]; then : >"$2"; else : >"${1#*:}"; fi
