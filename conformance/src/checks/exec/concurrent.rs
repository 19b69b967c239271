//! Calls side by side keep apart.

use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[CONCURRENT];

const CONCURRENT: Row = Row {
    id: "exec/concurrent",
    level: Should,
    tags: &[Property],
    needs: &[Need::CapIfAny(256 << 10)],
    requirement: "Calls overlap, and each gets its own output and status, also when eight end \
                  together with replies larger than a pipe holds.",
    why: "Hosts send calls in parallel, and one slow build must not block the rest.",
    fix: "Run each call in its own task, with its own buffers, and write each reply under one lock.",
    check: concurrent,
};

fn concurrent(lab: &mut Lab) -> Checked {
    lab.fewer_cases(3);
    // Each call's exit code, which also decides the order in which they end.
    lab.for_all(vec(0..100u8, 2..8), [], |lab, codes| {
        let calls = start_together(lab, codes, &[])?;
        let mut order = Vec::from_iter(0..codes.len());
        order.sort_by_key(|index| codes[*index]);
        order.into_iter().try_for_each(|index| is_its_own(&calls[index].release()?, index, codes))
    })?;
    unless_skipped(lab, end_together).map(drop)
}

fn end_together(lab: &mut Lab) -> Checked {
    let codes = [0; 8];
    let bytes = lab.cap().map_or(usize::MAX, |cap| cap / 3).min(48 << 10);
    let floods = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(bytes)));
    let calls = start_together(lab, &codes, &floods)?;
    let client = lab.server()?.client();
    let inbox = client.inbox.clone();
    let was_clean = inbox.junk().is_none();
    // So that the replies meet at a full pipe.
    let unread = client.stdio().map(|stdio| stdio.valve.shut());
    calls.iter().for_each(|running| running.leader.go_on(0));
    pause(timing::settle_time());
    drop(unread);
    let garbled = || inbox.junk().filter(|_| was_clean);
    lab.notifier().holds_within(timing::patience(), || {
        garbled().is_some() || calls.iter().all(|running| running.has_answered())
    });
    if let Some(line) =
        garbled().filter(|_| calls.iter().any(|it| !it.answers_within(timing::promptly())))
    {
        return Err(breach(
            "eight whole replies",
            format!("one is lost, and a line reads {line:?}"),
        ));
    }
    calls.iter().enumerate().try_for_each(|(index, it)| is_its_own(&it.finish()?, index, &codes))
}

fn marker(index: usize) -> String {
    format!("zqCALL{index}zq\n")
}

/// Each writes `bulk` between two markers, of which a cut leaves one, and holds.
fn start_together(lab: &mut Lab, codes: &[u8], bulk: &[Step]) -> Checked<Vec<Running>> {
    let start = |(index, &code)| {
        let steps = [&[Stdout(marker(index))], bulk, &[Stdout(marker(index)), Hold, Exit(code)]];
        let sent = lab.send(Call::new(steps.concat()).cap(lab.cap()))?;
        let expected = format!("call {} starts while {index} more are running", index + 1);
        let running = sent.await_start(timing::timeout_grace())?;
        running.ok_or_else(|| Basis::Lateness.breach(expected, "it waits").of_kind(Kind::Queued))
    };
    let started: Checked<_> = codes.iter().enumerate().map(start).collect();
    // The server's limit was met, and the calls so far would count against the next case.
    if matches!(started, Err(Stop::Skip(..))) {
        lab.dismiss_server();
    }
    started
}

fn is_its_own(outcome: &Outcome, index: usize, codes: &[u8]) -> Checked {
    let is_alone = (0..codes.len())
        .all(|other| outcome.has(Stream::Stdout, &marker(other)) == (other == index));
    let expected = format!("exit code {} and only {}", codes[index], marker(index).trim());
    let faults =
        [(!is_alone, Kind::WrongOutput), (!outcome.has_status(codes[index]), Kind::WrongExit)];
    let faults = kinds_where(faults);
    require(faults.is_empty(), expected, outcome).of_kinds(faults)
}
