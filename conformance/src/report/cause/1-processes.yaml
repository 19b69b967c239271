# Starting, timing and ending a command's processes. `rule.rs` describes the keys.

- id: blocks-on-a-call
  title: One call blocks the whole server
  fix: >-
    Start and await the command asynchronously, each call in a task of its own. `spawnSync`,
    `execSync`, `subprocess.run` and a lock around the call stop every other request.
  signs:
    - {rows: exec/concurrent, shows: [queued]}
  follows:
    - {rows: cancel/* timeout/independent shutdown/exits-on-eof shutdown/eof-reaps}
    - {rows: protocol/ping, shows: [no_reply]}

- id: no-timeout
  title: A timeout cannot be set
  fix: >-
    Take a timeout argument with a default, and kill the command when it passes. If the server has
    a launch setting for it, pass `{timeout}` to that.
  signs:
    - {rows: timeout/settable, shows: [absent]}
  follows:
    - {rows: timeout/default}

- id: ignores-cancellation
  title: A cancelled command runs on
  fix: >-
    End the command's process group when the request is cancelled, as after a timeout. Node: listen
    to the handler's abort signal. Python: kill in a `finally`.
  signs:
    - {rows: cancel/kills-tree, shows: [leader_survived], intact: timeout/fires job/stop-kills-tree}
  follows:
    - {rows: http/disconnect-kills}
    - {rows: cancel/silent, hides: [acknowledged]}

- id: no-shutdown-handler
  title: The server does not end its commands and exit when it is told to go
  fix: >-
    On SIGINT, SIGTERM and the end of stdin, kill the process group of every running command, and
    then exit without waiting for the calls. Python: `os._exit`, since `sys.exit` waits for the
    thread that reads stdin.
  signs:
    - {rows: shutdown/signal-reaps shutdown/eof-reaps job/ends-with-server, shows: [leader_survived], intact: timeout/fires}
    - {rows: shutdown/signal-reaps shutdown/exits-on-eof, shows: [server_stayed], intact: timeout/fires}
  follows:
    - {rows: shutdown/signal-reaps shutdown/eof-reaps job/ends-with-server, shows: [leader_survived]}
    - {rows: restart/ends-with-server restart/ends-on-eof restart/no-leftovers}

- id: timeout-does-not-kill
  title: A timeout ends the wait, but not the command
  fix: Kill the command's process group when the timer fires, and only then reply.
  signs:
    - {rows: timeout/fires job/timeout-holds, shows: [leader_survived], passed: reaping/on-return}
  follows:
    - {rows: timeout/* reaping/* job/timeout-holds session/usable-after-timeout, shows: [after_timeout, leader_survived]}
    - {rows: reaping/no-zombies}

- id: no-group-kill
  title: A command's processes are not killed as a group
  fix: >-
    Start each command in a new session (Node: `detached: true`; Python: `start_new_session=True`).
    Signal its whole group (`kill(-pid)`, `killpg`), SIGTERM and then SIGKILL, after every exit,
    timeout and cancellation, and before the server exits on SIGINT, SIGTERM or EOF.
  signs:
    - {rows: reaping/on-timeout job/stop-kills-tree, shows: [child_survived]}
    # With `exec` in front there is no shell between, and then the same timeout is answered.
    - {rows: timeout/fires, shows: [no_reply_at_deadline, leader_survived], passed: snapshot/timeout-silent}
    - {rows: timeout/fires, shows: [no_reply_at_deadline, leader_survived], beside: {rows: snapshot/timeout-silent, shows: [timeout_untold, false_success, wrong_output]}}
    # The command has no group of its own to signal.
    - {rows: timeout/fires reaping/on-timeout, shows: [no_reply_at_deadline, survived], beside: {rows: exec/group-signal}}
  follows:
    - {rows: reaping/* cancel/kills-tree shutdown/eof-reaps shutdown/signal-reaps job/* http/disconnect-kills restart/no-leftovers, shows: [survived]}
    - {rows: exec/group-signal exec/no-host-terminal}
    - {rows: '*', shows: [no_reply_at_deadline, leader_survived], except: shutdown/kill-reaps shutdown/guardian-replaced, beside: {rows: timeout/fires}}
    - {rows: shutdown/exits-on-eof shutdown/signal-reaps reaping/no-zombies, beside: {rows: timeout/fires}}
    - {rows: reaping/* exec/runs-once protocol/output-schema, shows: [no_reply], beside: {rows: timeout/fires}}

- id: misses-shell-jobs
  title: A timeout does not reach the shell's `&` jobs
  fix: >-
    Ctrl-C and a hang-up reach only the foreground. Send SIGTERM, and then SIGKILL, to every process
    that the command has started, in whichever group of the session it is.
  signs:
    - {rows: reaping/on-timeout, shows: [shell_job_survived]}
  follows:
    - {rows: timeout/stopped, shows: [survived], intact: timeout/term-ignored}

- id: timeout-never-fires
  title: No reply comes at the deadline
  fix: >-
    Race the command's exit against one timer that starts with it. When the timer wins, kill the
    process group and reply, without waiting for EOF.
  signs:
    - {rows: timeout/fires, shows: [no_reply_at_deadline]}
  follows:
    - {rows: '*', shows: [no_reply_at_deadline, late_at_deadline]}
    - {rows: job/timeout-holds}
    - {rows: reaping/no-* exec/runs-once protocol/output-schema, shows: [no_reply]}

- id: fires-early
  title: Commands are ended before their deadline
  fix: Check the timeout's unit, apply no lower limit of your own, and start any grace at the deadline.
  signs:
    - {rows: timeout/not-early, shows: [timed_out, ended_early]}
  follows:
    - {rows: '*', shows: [timed_out]}
    - {rows: timeout/default timeout/out-of-range timeout/keeps-output snapshot/timeout-*}

- id: shares-session
  title: Commands run in the server's own session
  fix: 'Start each command in a new session. Node: `detached: true`. Python: `start_new_session=True`.'
  signs:
    - {rows: exec/group-signal}
    - {rows: exec/group-signal, shows: [server_died]}
    - {rows: exec/no-host-terminal, intact: exec/no-terminal}

- id: close-leaves-processes
  title: Closing a session leaves its processes running
  fix: Kill every process in the shell's session; a hang-up does not reach `nohup` jobs.
  signs:
    - {rows: session/close-reaps, shows: [survived]}
  follows:
    - {rows: reaping/*, shows: [survived], hides: [after_timeout]}

- id: follows-parent-links
  title: The kill follows parent links, so it misses orphans
  fix: >-
    Do not walk down from the command's pid (`tree-kill`, `psutil`). Start it in a new session, and
    signal its process group after every exit, timeout and cancellation: SIGTERM, then SIGKILL.
  signs:
    - {rows: reaping/orphans, shows: [survived], intact: reaping/on-return}
    - {rows: detach/survives-timeout, shows: [killed], beside: {rows: reaping/orphans}, intact: detach/survives-return}
  follows:
    - {rows: reaping/* cancel/kills-tree restart/no-leftovers, shows: [survived]}
    - {rows: reaping/any-tree cancel/spares-detached, shows: [killed]}

- id: no-sweep-on-return
  title: Background jobs outlive a command that ends by itself
  fix: >-
    Signal the command's process group after every exit, whatever its status, and not only after a
    timeout: SIGTERM, then SIGKILL.
  signs:
    - {rows: reaping/on-return, shows: [survived]}
  follows:
    - {rows: reaping/* restart/no-leftovers, shows: [survived], hides: [after_timeout]}

- id: no-sigkill
  title: A process that does not obey SIGTERM is killed late, or never
  fix: >-
    After SIGTERM and a grace, send SIGKILL to the whole process group, even if its leader has
    gone by then. Python: shield that wait, or a cancellation ends it.
  signs:
    - {rows: timeout/term-ignored timeout/stopped, shows: [no_reply_at_deadline, survived]}
    - {rows: reaping/term-ignored job/stop-term-ignored, shows: [survived]}
    - {rows: cancel/kills-tree shutdown/signal-reaps shutdown/kill-reaps, shows: [only_stubborn_survived]}
  follows:
    - {rows: reaping/any-tree, shows: [only_stubborn_survived]}
    - {rows: reaping/still-forking restart/no-leftovers, shows: [survived]}

- id: no-sigterm
  title: A command gets no time to clean up
  fix: >-
    Send SIGTERM to the process group first. Send SIGKILL only if some of it is left a few seconds
    later, and not as soon as the shell has gone.
  signs:
    - {rows: timeout/term-first job/stop-lets-clean-up, shows: [killed]}

- id: kills-only-group
  title: A process in another group of the command's session escapes the kill
  fix: >-
    Also list the processes whose session is the command's (`getsid`, or /proc/PID/stat) and kill
    them. Node has no call for that.
  signs:
    - {rows: reaping/other-groups, shows: [survived]}
    - {rows: shutdown/kill-reaps, shows: [only_other_groups_survived]}

- id: spares-detached-subtrees
  title: A job escapes the kill when its parent detaches
  fix: >-
    Decide by each process's own session. Do not pass over the children of one that has called
    `setsid`: those that it forked earlier are still the command's.
  signs:
    - {rows: reaping/below-detached, shows: [survived]}
  follows:
    - {rows: reaping/any-tree, shows: [child_survived]}

- id: kills-other-calls
  title: Ending one command kills others
  fix: Keep the pid and the timer with the call, and signal only that call's process group.
  signs:
    - {rows: reaping/bystanders job/stop-spares-others cancel/harmless, shows: [killed], hides: [server_died]}
    - {rows: timeout/independent, shows: [killed]}
  follows:
    - {rows: exec/concurrent exec/group-signal}
    - {rows: detach/* reaping/any-tree restart/independent healthcheck/not-the-process, shows: [killed]}

- id: kills-detached
  title: A process that has called `setsid` is killed with the rest
  fix: Signal the command's own process group or session, and do not look for its descendants.
  signs:
    - {rows: detach/survives-* cancel/spares-detached, shows: [killed]}
  follows:
    - {rows: detach/* reaping/any-tree, shows: [killed]}
    - {rows: detach/last-statement}

- id: outlives-the-declaration
  title: A detached process lives on, although the adapter declares that it is killed
  fix: >-
    Give each command a PID namespace that ends with it. If detached processes are meant to survive,
    take `detached: killed` out of the adapter.
  signs:
    - {rows: detach/* cancel/spares-detached, shows: [survived]}
  follows:
    - {rows: reaping/any-tree, shows: [survived]}

- id: waits-for-eof
  title: The reply waits for the pipes to close, and not for the command to exit
  fix: >-
    Finish at the exit, then read for 100 ms at most. Node: the `exit` event, not `close`. Python:
    `SubprocessProtocol.process_exited`, since `communicate()` and `wait()` both wait for the pipes.
  signs:
    - {rows: reaping/held-pipe detach/does-not-pin, shows: [no_reply_at_exit]}
    - {rows: detach/does-not-pin, shows: [no_reply_at_deadline]}
  follows:
    - {rows: job/status}
    - {rows: reaping/* detach/*, shows: [no_reply_at_deadline, no_reply_at_exit]}

- id: eof-is-exit
  title: A command that closes its output is taken to have ended
  fix: Wait for the process to exit, not for EOF.
  signs:
    - {rows: exec/closed-pipes, shows: [ended_early]}
  follows:
    - {rows: job/status}

- id: no-guardian
  title: Commands outlive a server that is killed outright
  fix: >-
    Keep a small guardian process that knows the commands' groups, and kills them when a pipe from
    the server closes.
  signs:
    - {rows: shutdown/kill-reaps, shows: [survived]}
