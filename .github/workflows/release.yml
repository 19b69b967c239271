name: Release

# A tag publishes. A manual run builds and tests the packages, and stops there.
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - if: github.ref_type == 'tag'
        name: The tag names the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: bash .ci/run system
      - run: scripts/dist.sh dist
      - run: .ci/installs.sh dist
      - run: .ci/action.sh dist
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist

  windows:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: scripts/dist.sh --windows dist
      - uses: actions/upload-artifact@v6
        with:
          name: windows
          path: dist

  try-on-windows:
    needs: windows
    runs-on: windows-latest
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: windows
      - shell: bash
        run: |
          tar -xzf shellproof-*-windows-*.tar.gz --strip-components 1
          ./shellproof.exe run --strict

  github:
    if: github.event_name == 'push'
    needs: [build, try-on-windows]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      - name: Gather the files of every platform
        run: |
          mkdir dist
          for folder in built/*; do cp "$folder"/* dist; done
          cd dist
          rm SHA256SUMS
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v6
        with:
          name: release
          path: dist

  pypi:
    needs: github
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: release
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    needs: github
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: release
      - uses: actions/setup-node@v6
        with:
          # Trusted publishing needs npm 11.5.1, and Node 22 comes with npm 10.
          node-version: 24
      # The launcher goes last, so that nobody can install it without its binaries.
      - name: Publish what is not published yet
        run: |
          for package in ./shellproof-linux-*.tgz ./shellproof-win32-*.tgz ./shellproof-[0-9]*.tgz; do
            release=$(tar -xOzf "$package" package/package.json | jq -r '"\(.name)@\(.version)"')
            [[ -n $(npm view "$release" version 2>/dev/null) ]] || npm publish "$package"
          done
