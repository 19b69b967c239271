name: shellproof
description: Check that an MCP server which runs commands times out, truncates and reaps as it should.

inputs:
  server:
    description: The server's command line, quoted as for a shell. Empty checks the bundled reference.
    default: ""
  options:
    description: More options for `shellproof run`, quoted as for a shell.
    default: ""
  expected-failures:
    description: A file of known breaches.
    default: ""
  working-directory:
    description: Where the server starts.
    default: .

outputs:
  json:
    description: The path of the JSON report.
    value: ${{ steps.run.outputs.json }}
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.run.outputs.junit }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.* conformance reference/common reference/server fixtures -type f -exec shasum {} + | sort | shasum)
        echo "hash=${hash%% *}" >>"$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/shellproof
        key: shellproof-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        cargo install --locked --path conformance --root "$RUNNER_TEMP/shellproof" --target-dir "$RUNNER_TEMP/shellproof-build"
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SHELLPROOF_SERVER: ${{ inputs.server }}
        SHELLPROOF_OPTIONS: ${{ inputs.options }}
        SHELLPROOF_EXPECTED: ${{ inputs.expected-failures }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/shellproof-reports.XXXXXX")
        printf 'json=%s\njunit=%s\n' "$reports/report.json" "$reports/junit.xml" >>"$GITHUB_OUTPUT"
        eval "options=($SHELLPROOF_OPTIONS)"
        eval "server=($SHELLPROOF_SERVER)"
        if [ -n "$SHELLPROOF_EXPECTED" ]; then options+=(--expected-failures "$SHELLPROOF_EXPECTED"); fi
        status=0
        "$RUNNER_TEMP/shellproof/bin/shellproof" run --json "$reports/report.json" --junit "$reports/junit.xml" \
          --markdown "$reports/summary.md" "${options[@]}" -- "${server[@]}" || status=$?
        if [ -e "$reports/summary.md" ]; then cat "$reports/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
