format: 1
expected:
  - id: detach/survives-server
    reason: The sandbox's PID namespace ends with the server, and every process in it.
  - id: exec/output-exact
    reason: Also outside the sandbox. The row sends no cap, and writes past the preset's default.
