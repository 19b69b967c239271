# The harness opens the ports of healthchecks outside the sandbox.
format: 1
supervisor:
  features: [after, reset_after, check_command, failures]
config:
  template:
    sources: {shell: {type: shell, connect: {working_dir: "{dir}"}}}
    before: "{before}"
    sandbox: {network: true}
