# shellcheck shell=bash
# Reads the manual for hosts.sh. Source it from the repository's root.

# shellcheck source=scripts/common.sh
source scripts/common.sh

# snippet HEADING PROJECT: the first code block under that heading of the manual, for that project.
snippet() {
  local block
  block=$(awk -v heading="## $1" '
    /^```/ { if (copying) exit; copying = in_section; next }
    copying { print; next }
    /^## / { in_section = $0 == heading }' docs/hosts.md)
  [[ $block == */home/me/project* ]] || fail "docs/hosts.md has no snippet under \"$1\""
  printf '%s\n' "${block//\/home\/me\/project/"$2"}"
}
