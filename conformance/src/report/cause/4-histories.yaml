# What takes two conditions at once, or a past. `rule.rs` describes the keys.

- id: cut-leaves-nothing
  title: A cut leaves none of the output
  fix: Cut by bytes. Where you prefer whole lines and none fits, keep the start and the end of the line.
  signs:
    - {rows: truncation/faithful job/finished-readable history/*, shows: [emptied]}

- id: cursor-passes-the-cut
  title: The next cursor jumps over output that was cut from the reply
  fix: Return the position where this reply's output ends, and not the end of the log.
  signs:
    - {rows: job/output-whole history/*, shows: [cursor_skips]}

- id: jobs-share-a-handle
  title: Two jobs get the same handle
  fix: Name jobs by a counter that only rises, or at random. The clock and the table's size both repeat.
  signs:
    - {rows: history/*, shows: [same_handle]}
  follows:
    - {rows: history/* job/listed job/stop-spares-others exec/concurrent}

- id: repeats-output
  title: Output comes back twice, or out of order
  fix: >-
    Put each stream into the result once. An error's message may hold stderr already (Node's `exec`),
    and a head and a tail must not overlap.
  signs:
    - {rows: exec/output-exact truncation/faithful job/output-whole history/*, shows: [repeated]}

- id: ended-commands-take-room
  title: Commands that have ended still count towards a limit
  fix: >-
    Count only what is running, or drop the oldest finished job when the table is full. Give a place
    back on every path: an exit, a timeout, a cancellation and a stop.
  signs:
    - {rows: history/*, shows: [no_room]}
  follows:
    - {rows: history/used-server}

- id: misses-shell-exit
  title: A lasting shell has gone, and the server has not noticed
  fix: Watch for the shell's exit at all times. Then start a new one, or refuse and say why.
  signs:
    - {rows: session/shell-exit}
  follows:
    - {rows: history/session-recovers}
