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
    - id: download
      shell: bash
      env:
        SHELLPROOF_REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" download
    - id: cache
      if: steps.download.outputs.cache-key
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/shellproof
        key: ${{ steps.download.outputs.cache-key }}
    - id: build
      if: steps.download.outputs.cache-key && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" build
    # Before the run, so that the build is kept when the run fails too.
    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/shellproof
        key: ${{ steps.download.outputs.cache-key }}
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SHELLPROOF_SERVER: ${{ inputs.server }}
        SHELLPROOF_OPTIONS: ${{ inputs.options }}
        SHELLPROOF_EXPECTED: ${{ inputs.expected-failures }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh" run
