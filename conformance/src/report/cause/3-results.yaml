# What a call takes, and what its result says. `rule.rs` describes the keys.

- id: timeout-from-status
  title: An exit code or a signal is taken for a timeout
  fix: Report a timeout when your own timer fired, and never from the exit status.
  signs:
    - {rows: timeout/only-when-true, shows: [timed_out]}
  follows:
    - {rows: exec/exit-code snapshot/failure-124 snapshot/signal-*, shows: [timed_out]}

- id: raises-on-failure
  title: A command that fails is treated as an error, and its result is lost
  fix: >-
    Return the exit code and both streams as an ordinary result, whatever the code. Node's `exec`
    and Python's `check=True` raise instead.
  signs:
    - {rows: exec/failure-keeps-output}
  follows:
    - {rows: exec/failure-is-not-an-error protocol/both-halves protocol/output-schema exec/exit-code}
    - {rows: snapshot/failure* snapshot/signal-* snapshot/cut-failure}
    - {rows: '*', shows: [wrong_exit]}
    - {rows: history/* job/finished-readable, shows: [no_output], hides: [timed_out]}

- id: wrong-exit-code
  title: The exit code is missing or changed
  fix: Return the exit code as a number from 0 to 255, for success and failure alike.
  signs:
    - {rows: exec/exit-code, shows: [wrong_exit]}
  follows:
    - {rows: '*', shows: [wrong_exit]}
    - {rows: job/status}
    - {rows: protocol/both-halves}

- id: signal-is-success
  title: A command that a signal killed reads as a success
  fix: 'Such a process has no exit code (Node: `code` is null). Report 128 plus the signal, never 0.'
  signs:
    - {rows: exec/signal-death, shows: [false_success]}
  follows:
    - {rows: snapshot/signal-*, shows: [false_success]}
    - {rows: snapshot/timeout-*, shows: [false_success], beside: {rows: timeout/reported, shows: [false_success]}}
    - {rows: timeout/reported, shows: [false_success]}
    - {rows: history/*, shows: [false_success]}

- id: timeout-unreported
  title: A timeout is not reported, or reads as a success
  fix: >-
    When your timer has fired, set a `timed_out` flag or say "timed out", and do not call it a success,
    even if the command answered SIGTERM with exit code 0.
  signs:
    - {rows: timeout/reported, shows: [timeout_untold, false_success]}
    - {rows: snapshot/timeout-*, shows: [timeout_untold]}
  follows:
    - {rows: history/*, shows: [timeout_untold]}

- id: swallows-start-errors
  title: A command that cannot start reads as a success
  fix: Return an error that holds the system's message when the spawn fails.
  signs:
    - {rows: exec/missing-program, shows: [false_success]}
  follows:
    - {rows: exec/failed-start snapshot/refused-* confinement/directory-missing confinement/refusal-names-cause exec/empty-command}

- id: runs-empty-command
  title: An empty command is accepted
  fix: Refuse it before starting anything, for instance with a minimum length in the schema.
  signs:
    - {rows: exec/empty-command snapshot/refused-empty-command}

- id: ignores-directory
  title: The command does not start in the directory that was asked for
  fix: Pass the directory to the spawn call; do not build a `cd` line.
  signs:
    - {rows: confinement/directory-used}
  follows:
    - {rows: confinement/directory-* confinement/refusal-names-cause snapshot/refused-*-directory}

- id: accepts-missing-directory
  title: A directory that does not exist is not refused
  fix: Fail the call, and name the directory, when it cannot be entered. Run nothing.
  signs:
    - {rows: confinement/directory-missing snapshot/refused-missing-directory}
  follows:
    - {rows: confinement/refusal-names-cause}

- id: escapes-the-root
  title: A command can start outside the root
  fix: Resolve symlinks and `..` first, then compare whole path components with the resolved root.
  signs:
    - {rows: confinement/directory-escape snapshot/refused-outside-directory, hides: [wrong_directory]}

- id: wrong-shell
  title: The tool runs another shell than the one it names
  fix: 'Run that shell by name. Node''s `shell: true` and Python''s `shell=True` mean /bin/sh.'
  signs:
    - {rows: exec/named-shell}

- id: runs-twice
  title: One call starts its command more than once
  fix: Never retry a command, or run it again by another route, after a failure or a timeout.
  signs:
    - {rows: exec/runs-once, hides: [no_reply, no_reply_at_deadline]}

- id: drops-the-environment
  title: Commands lack what the user's own shell would give them
  fix: Pass on PATH and HOME, add a call's variables to those, and leave the umask, the priority and the limits alone.
  signs:
    - {rows: confinement/inherits-basics}

- id: wrong-annotations
  title: The tool does not say that it is destructive and not idempotent
  fix: 'Give it the annotations `readOnlyHint: false`, `destructiveHint: true` and `idempotentHint: false`.'
  signs:
    - {rows: protocol/not-read-only}
    - {rows: protocol/annotations, shows: [understated]}

- id: blocks-on-its-log
  title: The server stops answering when nobody reads its stderr
  fix: Do not log each call's text or output, or drop log lines that stderr cannot take at once.
  signs:
    - {rows: protocol/stderr-unread}

- id: writes-to-stdout
  title: Something other than JSON-RPC reaches the server's stdout
  fix: >-
    Log to stderr (`console.error`, `print(…, file=sys.stderr)`), and let no command inherit the
    server's stdout.
  signs:
    - {rows: protocol/clean-stdout restart/quiet-stdout, shows: [junk]}

- id: abandons-supervised
  title: Supervised commands outlive the server
  fix: >-
    Start each in a new session. On SIGINT, SIGTERM and the end of stdin, kill those sessions and
    wait for them before exiting.
  signs:
    - {rows: restart/ends-with-server restart/ends-on-eof, shows: [survived]}
  follows:
    - {rows: restart/no-leftovers}

- id: no-restart-delay
  title: Restarts come sooner than the delay
  fix: Wait for `delay`, or for its default, after each failure.
  signs:
    - {rows: restart/delay}
  follows:
    - {rows: restart/default-delay restart/stop-during-delay}

- id: miscounts-restarts
  title: A failing command is started too often or too seldom
  fix: Count as the declared policy does, and restart after every non-zero exit code, 255 included.
  signs:
    - {rows: restart/budget}
  follows:
    - {rows: restart/independent restart/exhaustion-logged restart/budget-resets}
    - {rows: history/services}

- id: any-status-is-ready
  title: A service that answers with an error status is taken to be ready
  fix: Count only a 2xx reply as ready.
  signs:
    - {rows: healthcheck/gates, shows: [accepted]}

- id: gives-up-silently
  title: Nothing is logged when a healthcheck gives up
  fix: Write a line to stderr that names the service, and says that its timeout has passed.
  signs:
    - {rows: healthcheck/gives-up, shows: [absent]}

- id: checks-only-once
  title: A service is not checked again once it is ready
  fix: Where `failures` is given, go on checking at `interval` for as long as the service runs.
  signs:
    - {rows: healthcheck/liveness-restarts healthcheck/liveness-tolerates, shows: [absent]}

- id: no-gate
  title: Calls run before the services are ready
  fix: Make tool calls wait until every healthcheck is over.
  signs:
    - {rows: healthcheck/gates}
  follows:
    - {rows: healthcheck/*, hides: [accepted]}

- id: gate-never-gives-up
  title: A service that never gets ready is not given up on
  fix: Put one deadline around the healthcheck, each probe included. Then log it and open the gate.
  signs:
    - {rows: healthcheck/gives-up healthcheck/hung-probe}
  follows:
    - {rows: healthcheck/parallel healthcheck/default-timeout}
