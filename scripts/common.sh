# shellcheck shell=bash
# What the scripts share. Source it from the repository's root.
#
#   BIN     the folder of release binaries
#   TOOLS   a cache for installs, outside the repository

export BIN=${BIN:-$(realpath -m "${CARGO_TARGET_DIR:-target}/release")}
export TOOLS=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shellproof-tools}

# shellcheck disable=SC2034 # For the scripts that source this.
readonly REAL_SERVERS=(mcp-shell-server cli-mcp-server mcp-server-commands bash-command-mcp)
declare -rA VERSION_OF=(
  [mcp-shell-server]=1.1.14 [cli-mcp-server]=0.2.5 [mcp-server-commands]=0.5.0 [bash-command-mcp]=0.1.5
  [terminal-mcp]=0.1.8
)
# An SDK decides some verdicts, such as cancel/silent, so these are pinned too.
readonly PYTHON_SDK=1.30.0

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

build_release() {
  cargo build --release --locked --workspace
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  local prefix=$TOOLS/$1
  [[ ! -e $prefix/installed ]] || return 0
  command -v micromamba >/dev/null || fail "micromamba is needed to install ${*:2}"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}"
  touch "$prefix/installed"
}

home_of() {
  echo "$TOOLS/$1-${VERSION_OF[$1]}"
}

install_real_servers() {
  local name home
  for name in "${REAL_SERVERS[@]}"; do
    home=$(home_of "$name")
    [[ ! -e $home/installed ]] || continue
    case $name in
      mcp-shell-server | cli-mcp-server)
        python3 -m venv "$home"
        "$home/bin/pip" install --quiet --disable-pip-version-check \
          "$name==${VERSION_OF[$name]}" "mcp==$PYTHON_SDK"
        ;;
      *)
        mkdir -p "$home"
        npm install --prefix "$home" --ignore-scripts --no-audit --no-fund --loglevel=error \
          "$name@${VERSION_OF[$name]}"
        ;;
    esac
    touch "$home/installed"
  done
}

# against SERVER SUBCOMMAND [OPTION...]: launch settings only, no adapter.
# The server is named without its path, so that reports hold none of this machine's.
against() {
  local name=$1 home settings=()
  case $name in
    shellproof-server)
      PATH=$BIN:$PATH "$BIN/shellproof" "${@:2}" -- shellproof-server --config '{config}'
      return
      ;;
    mcp-shell-server) settings=(--env 'ALLOW_COMMANDS={probe},echo') ;;
    cli-mcp-server)
      settings=(--env 'ALLOWED_DIR={dir}' --env ALLOWED_COMMANDS=all --env ALLOWED_FLAGS=all
        --env 'COMMAND_TIMEOUT={timeout}')
      ;;
    bash-command-mcp) settings=(--env OTEL_ENABLED=false) ;;
  esac
  home=$(home_of "$name")
  PATH=$home/bin:$home/node_modules/.bin:$PATH "$BIN/shellproof" "${@:2}" "${settings[@]}" -- "$name"
}
