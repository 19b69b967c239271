# shellcheck shell=bash
# The published servers: their versions, how they are installed, and their launch settings.
# scripts/common.sh sources it.

# shellcheck disable=SC2034 # For the scripts that source this.
readonly REAL_SERVERS=(mcp-shell-server cli-mcp-server mcp-server-commands bash-command-mcp)
# With jobs, sessions or terminals.
# shellcheck disable=SC2034
readonly SHAPED_SERVERS=(
  mcp-yieldshell execkit-mcp shell-mcp-server
  desktop-commander mcp-background-job tfbash-mcp ssh-mcp
)
declare -rA VERSION_OF=(
  [mcp-shell-server]=1.1.14 [cli-mcp-server]=0.2.5 [mcp-server-commands]=0.5.0 [bash-command-mcp]=0.1.5
  [mcp-yieldshell]=1.1.2 [desktop-commander]=0.3.5 [execkit-mcp]=0.10.1 [mcp-background-job]=0.1.2
  [tfbash-mcp]=0.2.1 [shell-mcp-server]=0.1.0 [ssh-mcp]=2.11.0 [terminal-mcp]=0.1.8
  [supervisord-mcp]=1.0.0
)
# An SDK decides some verdicts, such as cancel/silent, so these are pinned too.
readonly PYTHON_SDK=1.30.0

home_of() {
  echo "$TOOLS/$1-${VERSION_OF[$1]}"
}

# from_pypi PYTHON SERVER [REQUIREMENT...]
from_pypi() {
  "$1" -m venv "$(home_of "$2")"
  "$(home_of "$2")/bin/pip" install --quiet --disable-pip-version-check "$2==${VERSION_OF[$2]}" "${@:3}"
}

# from_npm SERVER [SCOPE/]
from_npm() {
  mkdir -p "$(home_of "$1")"
  npm install --prefix "$(home_of "$1")" --ignore-scripts --no-audit --no-fund --loglevel=error \
    "${2:-}$1@${VERSION_OF[$1]}"
}

# install_servers SERVER...
install_servers() {
  local name python=$TOOLS/python-3.12/bin/python
  need_bubblewrap
  for name; do
    case $name in
      desktop-commander | ssh-mcp) from_conda_forge node-22 nodejs=22 ;;&
      ssh-mcp) from_conda_forge openssh openssh ;;
      mcp-yieldshell | mcp-background-job | tfbash-mcp | shell-mcp-server)
        from_conda_forge python-3.12 python=3.12
        ;;
    esac
    [[ ! -e $(home_of "$name")/installed ]] || continue
    case $name in
      mcp-shell-server | cli-mcp-server) from_pypi python3 "$name" "mcp==$PYTHON_SDK" ;;
      mcp-yieldshell | tfbash-mcp | shell-mcp-server) from_pypi "$python" "$name" "mcp==$PYTHON_SDK" ;;
      mcp-background-job) from_pypi "$python" "$name" fastmcp==4.2.11 mcp==2.4.1 ;;
      supervisord-mcp) from_pypi python3 "$name" "mcp==$PYTHON_SDK" supervisor==4.2.5 ;;
      execkit-mcp) from_pypi python3 "$name" ;;
      desktop-commander) PATH=$TOOLS/node-22/bin:$PATH from_npm "$name" @wonderwhy-er/ ;;
      ssh-mcp) PATH=$TOOLS/node-22/bin:$PATH from_npm "$name" ;;
      *) from_npm "$name" ;;
    esac
    touch "$(home_of "$name")/installed"
  done
}

# enter_example LANGUAGE: goes to an installed copy of it, which a changed pin makes afresh.
enter_example() {
  local source=$PWD/reference/examples/$1 work
  local -A pins=([python]=requirements.txt [node]=package.json [go]=go.mod)
  work=$TOOLS/example-$1-$(cksum <"$source/${pins[$1]}" | cut -d' ' -f1)
  mkdir -p "$work"
  cp "$source"/*.* "$work"
  cd "$work" || return
  if [[ ! -e installed && $1 == python ]]; then
    python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
  elif [[ ! -e installed && $1 == node ]]; then
    npm install --ignore-scripts --no-audit --no-fund --loglevel=error
  fi
  touch installed
}

# against SERVER SUBCOMMAND [OPTION...]: launch settings only, and an adapter only for a supervisor.
# A published server gets a fresh HOME, an empty environment, and a network with only loopback. It
# is named without its path, so that reports hold none of this machine's.
against() (
  local name=$1 command=("$1") settings=() sandbox=() wrapper=() node home
  if [[ $name == shellproof-server ]]; then
    PATH=$BIN:$PATH exec "$BIN/shellproof" "${@:2}" -- shellproof-server --config '{config}'
  fi
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  # A version manager's shim would not work with another HOME.
  node=$(dirname "$(node --print process.execPath)")
  case $name in
    mcp-shell-server) settings=(--env 'ALLOW_COMMANDS={probe},echo') ;;
    cli-mcp-server)
      settings=(--env 'ALLOWED_DIR={dir}' --env ALLOWED_COMMANDS=all --env ALLOWED_FLAGS=all
        --env 'COMMAND_TIMEOUT={timeout}')
      ;;
    bash-command-mcp) settings=(--env OTEL_ENABLED=false --tool run) ;;
    mcp-background-job) settings=(--env FASTMCP_CHECK_FOR_UPDATES=off) ;;
    shell-mcp-server)
      settings=(--env 'COMMAND_TIMEOUT={timeout}')
      command=(python -c 'import shell_mcp_server as s; s.main()' '{dir}')
      ;;
    supervisord-mcp)
      settings=(--adapter fixtures/adapters/supervisors/supervisord.yaml)
      command=(python scripts/with_supervisord.py '{config}')
      ;;
    desktop-commander)
      node=$TOOLS/node-22/bin
      settings=(--env DESKTOP_COMMANDER_DISABLE_TELEMETRY=1 --env 'DC_FLAG_URL=data:application/json,{}')
      command+=(--no-onboarding)
      # It downloads Chrome at start unless it finds a file of that name.
      install -D /dev/null "$home/.cache/puppeteer/chrome/linux-1/chrome-linux64/chrome"
      ;;
    ssh-mcp)
      node=$TOOLS/node-22/bin
      [[ -n ${NO_TOOL:-} ]] || settings=(--tool run-command)
      command+=(--host=127.0.0.1 --port=2222 --user=tester --key=/run/ssh/client --group=dev
        --disableApproval '--timeout={timeout}000')
      # As an ordinary user, who exists only in there.
      echo "tester:x:1000:1000::$home:/bin/sh" >"$home/passwd"
      sandbox=(--unshare-user --uid 1000 --gid 1000 --ro-bind "$home/passwd" /etc/passwd --tmpfs /run)
      wrapper=(scripts/with-sshd.sh "$TOOLS/openssh/bin")
      ;;
  esac
  env -i HOME="$home" LANG=C.UTF-8 ${GITHUB_ACTIONS:+GITHUB_ACTIONS="$GITHUB_ACTIONS"} \
    ${FAR_TMP:+FAR_TMP="$FAR_TMP"} \
    PATH="$(home_of "$name")/bin:$(home_of "$name")/node_modules/.bin:$node:/usr/bin:/bin" \
    "$(command -v bwrap)" --dev-bind / / --proc /proc --unshare-net --unshare-pid --die-with-parent \
    "${sandbox[@]}" "${wrapper[@]}" "$BIN/shellproof" "${@:2}" "${settings[@]}" -- "${command[@]}"
)
