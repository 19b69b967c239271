# The defaults of `--preset agent`. A config's own keys override them, and `env` key by key.
tools: [run_command, job]
connect:
  shell: bash # where the PATH has it
  wait: 45s # some hosts give up on a call at 60 s
  timeout: 1h
  max_timeout: 24h
  default_output_bytes: 8192 # below what hosts cut again
  save_output: true
  tidy_text: true
  env:
    GIT_EDITOR: "true"
    GIT_TERMINAL_PROMPT: "0"
    PAGER: cat
    NO_COLOR: "1"
    PYTHONUNBUFFERED: "1"
