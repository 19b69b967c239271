# Compares the JSON reports of one server, run locally and elsewhere, and fails if they differ.
# usage: jq --slurp --from-file compare.jq LOCAL ELSEWHERE
map(.checks | INDEX("\(.id) (\(.tool))") | map_values(.verdict)) as [$here, $there]
| [$here | to_entries[] | {row: .key, here: .value, there: $there[.key]}] as $rows
| [$rows[] | select(.here == "pass")] as $passed
| [$passed[] | select(.there == "pass")] as $kept
| [$rows[] | select(.there == "error" or (.there != .here and .there != "skip" and .here != "skip"))]
  as $changed
| "\($kept | length) of the \($passed | length) rows that pass locally still pass",
  "skipped: \([$passed[] | select(.there == "skip").row] | join(", "))",
  if $changed != [] then error("these got another verdict: \($changed)")
  elif $kept == [] or ($kept | length) < 0.8 * ($passed | length) then error("that is under 80%")
  else empty end
