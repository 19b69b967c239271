# A command's input and output. `rule.rs` describes the keys.

- id: uses-a-terminal
  title: Commands run on a terminal
  fix: Give the command pipes, not a pseudo-terminal.
  signs:
    - {rows: exec/no-terminal}
  follows:
    - {rows: exec/no-host-terminal exec/streams-apart exec/output-exact exec/stdin-* exec/blocking-streams}
    - {rows: snapshot/*, shows: [wrong_output]}

- id: inherits-stdin
  title: Commands read the server's own stdin
  fix: 'Give each command an empty stdin. Node: `stdio: ["ignore", …]`. Python: `stdin=DEVNULL`.'
  signs:
    - {rows: exec/stdin-not-protocol restart/no-protocol-input}
  follows:
    - {rows: exec/stdin-absent}

- id: stdin-left-open
  title: A command that reads stdin waits for ever
  fix: 'Close its stdin when there is nothing more to write. Node: `child.stdin.end()`. Python: `stdin=DEVNULL`.'
  signs:
    - {rows: exec/stdin-absent, shows: [no_eof]}
  follows:
    - {rows: exec/stdin-* exec/shell-syntax snapshot/success-stdin, shows: [no_eof, no_reply, timed_out]}

- id: reads-one-pipe-first
  title: A command blocks on a pipe that nobody reads
  fix: Read stdout and stderr at the same time, from the start.
  signs:
    - {rows: exec/no-deadlock, shows: [no_reply, timed_out]}
  follows:
    - {rows: truncation/* snapshot/cut-* exec/* job/unread-output, shows: [no_reply, timed_out]}
    - {rows: timeout/keeps-output}

- id: writes-stdin-first
  title: Writing stdin blocks the call
  fix: Start the timer first, write stdin while reading the output, and ignore a broken pipe.
  signs:
    - {rows: exec/stdin-large, shows: [no_eof, no_reply, timed_out]}
    - {rows: timeout/blocked-stdin, shows: [no_reply_at_deadline]}
  follows:
    - {rows: history/*, shows: [no_reply, timed_out]}

- id: dies-on-broken-pipe
  title: A command that does not read its input brings the server down
  fix: 'Ignore a failed write to stdin. Node: `child.stdin.on("error", …)`. Python: catch `BrokenPipeError`.'
  signs:
    - {rows: exec/stdin-large, shows: [server_died]}

- id: alters-stdin
  title: Input does not arrive as it was given
  fix: Write the bytes as they are, with no newline added, and then close the pipe.
  signs:
    - {rows: exec/stdin-delivered job/input-delivered}
  follows:
    - {rows: exec/stdin-large snapshot/success-stdin}
    - {rows: history/*, shows: [wrong_input]}

- id: no-cap
  title: Output is kept without a limit
  fix: >-
    Keep the first and the last 32 KiB of each stream as bytes, drop the middle as it arrives, and
    say "truncated" in the result when you do.
  signs:
    - {rows: truncation/bounded, shows: [too_long]}
    - {rows: history/*, shows: [too_long]}
  follows:
    - {rows: truncation/* snapshot/cut-* snapshot/timeout-with-cut job/unread-output}

- id: stops-at-the-cap
  title: A command that writes past the cap is killed or blocked
  fix: >-
    Past the cap, go on reading: keep the first and the last bytes of each stream, drop the middle,
    and flag the cut. Node's `exec` kills at `maxBuffer`, so use `spawn`.
  signs:
    - {rows: truncation/keeps-draining, shows: [ended_early, no_reply]}
  follows:
    - {rows: truncation/* snapshot/cut-* snapshot/timeout-with-cut job/unread-output, hides: [too_long, garbled]}
    - {rows: exec/no-deadlock exec/stdin-large, hides: [server_died]}
    - {rows: history/*, shows: [ended_early, wrong_exit]}

- id: streams-misplaced
  title: A stream comes back in the other's place
  fix: Read stdout and stderr from separate pipes, and return each in its own field.
  signs:
    - {rows: exec/streams-apart, shows: [misplaced]}
  follows:
    - {rows: '*', shows: [wrong_output]}

- id: drops-a-stream
  title: A job's reads leave out one of its streams
  fix: Keep both stdout and stderr for each job, and return both from every read.
  signs:
    - {rows: job/output-whole, shows: [no_output], hides: [garbled]}
  follows:
    - {rows: '*', shows: [wrong_output]}

- id: timeout-drops-output
  title: A timeout loses the output so far
  fix: >-
    Collect output as it arrives, in buffers that outlive the wait, and return it with the timeout.
    Cancelling Python's `communicate()` throws it away.
  signs:
    - {rows: timeout/keeps-output, shows: [wrong_output], intact: exec/trailing-output}
    - {rows: snapshot/timeout-with-output, shows: [wrong_output], beside: {rows: timeout/keeps-output, shows: [no_reply_at_deadline]}, passed: snapshot/success}
  follows:
    - {rows: snapshot/timeout-*, shows: [wrong_output, silent_cut, false_cut]}
    - {rows: history/*, shows: [timed_out]}

- id: skips-last-read
  title: Output that comes just before the exit is lost
  fix: After the exit, read on until the pipes close, for 100 ms at most.
  signs:
    - {rows: exec/trailing-output exec/backlog, shows: [wrong_output]}
  follows:
    - {rows: exec/output-exact exec/split-character exec/binary-output exec/failure-keeps-output truncation/* reaping/held-pipe detach/does-not-pin}
    - {rows: snapshot/*, shows: [wrong_output, silent_cut, false_cut]}
    - {rows: history/*, shows: [wrong_output, silent_cut]}

- id: decodes-each-chunk
  title: Output is decoded chunk by chunk, which breaks characters
  fix: >-
    Collect bytes, and decode once at the end. Node: `Buffer.concat(chunks).toString()`, not
    `text += chunk`. Python: `data.decode(errors="replace")`.
  signs:
    - {rows: exec/split-character, shows: [garbled]}
    - {rows: exec/output-exact job/output-whole, shows: [garbled]}
    - {rows: history/*, shows: [garbled]}
  follows:
    - {rows: exec/output-exact job/output-whole truncation/whole-characters}
    - {rows: exec/binary-output truncation/counts-bytes, shows: [garbled]}

- id: strict-decoding
  title: A byte that is not text costs the output around it
  fix: 'Decode with replacement (Python: `errors="replace"`, not `text=True`), and read on past a NUL.'
  signs:
    - {rows: exec/binary-output}
  follows:
    - {rows: protocol/valid-unicode truncation/whole-characters}

- id: counts-characters
  title: The cap counts characters, not bytes
  fix: Measure and cut the bytes before decoding them, and then drop a character that the cut has split.
  signs:
    - {rows: truncation/counts-bytes, shows: [too_long]}
  follows:
    - {rows: snapshot/cut-multi-byte truncation/whole-characters protocol/valid-unicode}
    - {rows: truncation/uses-cap, shows: [too_long]}

- id: cuts-inside-characters
  title: A cut splits a character
  fix: Move each end of the cut to a character boundary.
  signs:
    - {rows: truncation/whole-characters, shows: [garbled]}
  follows:
    - {rows: protocol/valid-unicode}

- id: silent-cut
  title: A cut is not flagged
  fix: Set a `truncated` flag for the stream that was cut, and put a marker where the bytes are missing.
  signs:
    - {rows: truncation/reported}
    - {rows: job/unread-output, shows: [silent_cut]}
    - {rows: job/finished-readable job/output-whole history/*, shows: [silent_cut], hides: [foreign], intact: exec/failure-keeps-output}
  follows:
    - {rows: truncation/boundary truncation/gap-marked job/unread-output}
    - {rows: snapshot/*, shows: [silent_cut]}
    - {rows: job/* history/*, shows: [silent_cut]}

- id: false-cut
  title: Output that is whole is flagged as cut
  fix: Flag a cut exactly when more bytes were written than the cap.
  signs:
    - {rows: truncation/boundary, shows: [false_cut]}
  follows:
    - {rows: snapshot/*, shows: [false_cut]}

- id: alters-output
  title: Output does not come back as it was written
  fix: >-
    Return the decoded bytes as they are: no trimming, no translation of newlines (Python's
    `text=True` does that), and no filter.
  signs:
    - {rows: exec/output-exact exec/keeps-indent, hides: [no_reply, server_died, repeated]}
  follows:
    - {rows: snapshot/*, shows: [wrong_output], hides: [no_output]}
    - {rows: job/output-whole exec/shell-syntax truncation/boundary truncation/faithful truncation/limits}
    - {rows: history/* job/finished-readable, shows: [wrong_output], hides: [no_output, emptied, holed, foreign, repeated]}

- id: streams-are-not-pipes
  title: Writing to /dev/stdout or /dev/stderr fails, or loses output
  fix: >-
    Give it real pipes. Node's "pipe" is a socket, so there pass the descriptors of a FIFO, or have
    the shell put `cat` behind each stream.
  signs:
    - {rows: exec/stream-paths}

- id: streams-do-not-block
  title: A command's pipes do not block, so its reads and writes can fail
  fix: Set O_NONBLOCK only on the server's end of each pipe, never on the command's.
  signs:
    - {rows: exec/blocking-streams}
