# A command's input and output. `rule.rs` describes the keys.

- id: uses-a-terminal
  title: Commands run on a terminal
  fix: Give the command pipes, not a pseudo-terminal.
  signs:
    - {rows: exec/no-terminal}
  follows:
    - {rows: exec/no-host-terminal exec/streams-apart exec/output-exact exec/stdin-* exec/blocking-streams}
    - {rows: snapshot/*, shows: '\n- std(out|err):'}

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
    - {rows: exec/stdin-absent, shows: the read blocks}
  follows:
    - {rows: exec/stdin-* exec/shell-syntax snapshot/success-stdin, shows: no EOF|none within|timed out}

- id: reads-one-pipe-first
  title: A command blocks on a pipe that nobody reads
  fix: Read stdout and stderr at the same time, from the start.
  signs:
    - {rows: exec/no-deadlock, shows: none within|timed out}
  follows:
    - {rows: truncation/* snapshot/cut-* exec/* job/unread-output, shows: none within|timed out}
    - {rows: timeout/keeps-output}

- id: writes-stdin-first
  title: Writing stdin blocks the call
  fix: Start the timer first, write stdin while reading the output, and ignore a broken pipe.
  signs:
    - {rows: exec/stdin-large, shows: none within|timed out|no EOF}
    - {rows: timeout/blocked-stdin, shows: none by then}

- id: dies-on-broken-pipe
  title: A command that does not read its input brings the server down
  fix: 'Ignore a failed write to stdin. Node: `child.stdin.on("error", …)`. Python: catch `BrokenPipeError`.'
  signs:
    - {rows: exec/stdin-large, shows: the server ended|the server closed its stdout}

- id: alters-stdin
  title: Input does not arrive as it was given
  fix: Write the bytes as they are, with no newline added, and then close the pipe.
  signs:
    - {rows: exec/stdin-delivered job/input-delivered}
  follows:
    - {rows: exec/stdin-large snapshot/success-stdin}

- id: no-cap
  title: Output is kept without a limit
  fix: >-
    Keep the first and the last 32 KiB of each stream as bytes, drop the middle as it arrives, and
    say "truncated" in the result when you do.
  signs:
    - {rows: truncation/bounded, shows: 'observed (\d+ bytes|a message too large)'}
  follows:
    - {rows: truncation/* snapshot/cut-* snapshot/timeout-with-cut job/unread-output}

- id: stops-at-the-cap
  title: A command that writes past the cap is killed or blocked
  fix: >-
    Past the cap, go on reading: keep the first and the last bytes of each stream, drop the middle,
    and flag the cut. Node's `exec` kills at `maxBuffer`, so use `spawn`.
  signs:
    - {rows: truncation/keeps-draining, shows: outlives the cap|none within}
  follows:
    - {rows: truncation/* snapshot/cut-* snapshot/timeout-with-cut job/unread-output, hides: multi-byte|whole characters}
    - {rows: exec/no-deadlock exec/stdin-large, hides: the server ended}

- id: streams-misplaced
  title: A stream comes back in the other's place
  fix: Read stdout and stderr from separate pipes, and return each in its own field.
  signs:
    - {rows: exec/streams-apart, shows: each stream in its own place}
  follows:
    - {rows: '*', shows: '^expected [^;]*(std(out|err)|both streams|only zq)|\n- std(out|err)'}

- id: timeout-drops-output
  title: A timeout loses the output so far
  fix: >-
    Collect output as it arrives, in buffers that outlive the wait, and return it with the timeout.
    Cancelling Python's `communicate()` throws it away.
  signs:
    - {rows: timeout/keeps-output, shows: '^expected stdout', intact: exec/trailing-output}
    - {rows: snapshot/timeout-with-output, shows: '\n- stdout:', beside: {rows: timeout/keeps-output, shows: none by then}, passed: snapshot/success}
  follows:
    - {rows: snapshot/timeout-*, shows: '\n- (std|cut)'}

- id: skips-last-read
  title: Output that comes just before the exit is lost
  fix: After the exit, read on until the pipes close, for 100 ms at most.
  signs:
    - {rows: exec/trailing-output exec/backlog, shows: the last bytes}
  follows:
    - {rows: exec/output-exact exec/split-character exec/binary-output exec/failure-keeps-output truncation/* reaping/held-pipe detach/does-not-pin}
    - {rows: snapshot/*, shows: '\n- (std|cut)'}

- id: decodes-each-chunk
  title: Output is decoded chunk by chunk, which breaks characters
  fix: >-
    Collect bytes, and decode once at the end. Node: `Buffer.concat(chunks).toString()`, not
    `text += chunk`. Python: `data.decode(errors="replace")`.
  signs:
    - {rows: exec/split-character, shows: 'observed .*(\x{fffd}|codec|decod)'}
    - {rows: exec/output-exact job/output-whole, shows: 'observed .*\x{fffd}'}
  follows:
    - {rows: exec/output-exact job/output-whole truncation/whole-characters}
    - {rows: exec/binary-output truncation/counts-bytes, shows: codec|decod}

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
    - {rows: truncation/counts-bytes, shows: multi-byte}
  follows:
    - {rows: snapshot/cut-multi-byte truncation/whole-characters protocol/valid-unicode}
    - {rows: truncation/uses-cap, shows: expected at most}

- id: cuts-inside-characters
  title: A cut splits a character
  fix: Move each end of the cut to a character boundary.
  signs:
    - {rows: truncation/whole-characters, shows: U\+FFFD}
  follows:
    - {rows: protocol/valid-unicode}

- id: silent-cut
  title: A cut is not flagged
  fix: Set a `truncated` flag for the stream that was cut, and put a marker where the bytes are missing.
  signs:
    - {rows: truncation/reported}
    - {rows: job/unread-output, shows: flag}
  follows:
    - {rows: truncation/boundary truncation/gap-marked job/unread-output}
    - {rows: snapshot/*, shows: '\n- (\w+ )?cut:'}

- id: false-cut
  title: Output that is whole is flagged as cut
  fix: Flag a cut exactly when more bytes were written than the cap.
  signs:
    - {rows: truncation/boundary, shows: 'observed all \d+ bytes, flagged'}
  follows:
    - {rows: snapshot/*, shows: '\n\+ (\w+ )?cut: true'}

- id: alters-output
  title: Output does not come back as it was written
  fix: >-
    Return the decoded bytes as they are: no trimming, no translation of newlines (Python's
    `text=True` does that), and no filter.
  signs:
    - {rows: exec/output-exact exec/keeps-indent, hides: no reply|none within}
  follows:
    - {rows: snapshot/*, shows: '\n- std(out|err):', hides: '\n\+ std(out|err): ""'}
    - {rows: job/output-whole exec/shell-syntax truncation/boundary truncation/faithful truncation/limits}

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
