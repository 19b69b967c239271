name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      # Other people's servers and hosts run in namespaces of their own.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
      - run: bash .ci/run more_servers supervisord clients hosts more_hosts guide examples go_example slow_rows dist packages macos
      - run: bash .ci/run windows

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.symlinks true
      - uses: actions/checkout@v6
      - run: cargo build --locked -p shellproof -p shellproof-server -p shellproof-flawed-windows
      - run: cargo test --locked -p shellproof-server --test windows
      - run: .ci/windows.sh target/debug

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: cargo clippy --locked -p shellproof -p shellproof-server -- -D warnings
      - run: cargo run --locked -p shellproof -- run --strict

  action:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - id: shellproof
        uses: ./
        with:
          options: --strict
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: shellproof-report-${{ matrix.runner }}
          path: ${{ steps.shellproof.outputs.json }}
