format: 1
contract: 3
expected:
  - id: detach/survives-server
    reason: The sandbox's PID namespace ends with the server, and every process in it.
