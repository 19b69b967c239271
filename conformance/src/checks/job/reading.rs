//! What a handle tells of its job is true, and whole.

use proptest::sample::select;
use serde::{Deserialize, Serialize};

use crate::checks::prelude::*;
use crate::lab::generate::Route;
use crate::lab::too_slow;
use crate::lab::{Job, State};

pub const ROWS: &[Row] = &[STATUS, OUTPUT_WHOLE, FINISHED_READABLE, UNREAD_OUTPUT];

const STATUS: Row = Row {
    id: "job/status",
    level: Must,
    tags: &[Property, Since(2)],
    needs: &[Need::Handle, Need::JobStatus],
    requirement: "A job reads as running until its leader exits, whatever it does with its pipes. \
                  Then its exact status can be read.",
    why: "The model decides from the status whether to wait, and whether the work succeeded.",
    fix: "Take the state from the process's exit, not from EOF, and keep its code with the job.",
    check: status,
};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Pipes {
    Kept,
    Closed,
    LeftWithAChild,
}

fn status(lab: &mut Lab) -> Checked {
    lab.fewer_cases_for_jobs();
    let mut ways = vec![Pipes::Kept, Pipes::Closed];
    if lab.tool().handle.iter().all(|handle| !handle.holds_descendants) {
        ways.push(Pipes::LeftWithAChild);
    }
    let edges: Vec<_> = ways.iter().copied().zip([0, 255, 1]).collect();
    lab.for_all((select(ways), any::<u8>()), edges, |lab, &(pipes, code)| {
        let first = match pipes {
            Pipes::Kept => out(),
            Pipes::Closed => LeaveStdio,
            Pipes::LeftWithAChild => Step::child("child", []),
        };
        let job = lab.start_job(Call::new([first, Hold, Exit(code)]).replacing_shell())?;
        pause(timing::short_pause() * 3);
        reads_as_running(&job, "before its exit")?;
        let outcome = job.release()?;
        job.tree().go_on();
        require(outcome.has_status(code), format!("exit code {code}"), outcome)
            .of_kind(Kind::WrongExit)
    })
}

pub fn reads_as_running(job: &Job, when: &str) -> Checked {
    let outcome = job.look()?;
    let mut expected = format!("the job reads as running {when}");
    if outcome.state == State::Untold {
        expected += " (if it does, give `running` or `ended` in an adapter)";
    }
    require(outcome.state == State::Running, expected, outcome)
}

const OUTPUT_WHOLE: Row = Row {
    id: "job/output-whole",
    level: Must,
    tags: &[Property, Since(2)],
    needs: &[Need::Handle],
    requirement: "Reads, joined by the server's own rule (a cursor, what is new, or everything \
                  each time), give the output: nothing lost, repeated or split inside a character.",
    why: "A log is read in pieces while it grows, and the error may fall between two of them.",
    fix: "Keep bytes and a position for each stream, and hold back an unfinished character.",
    check: output_whole,
};

/// One line of output.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Line {
    on_stderr: bool,
    /// It is written in two parts, which meet at this byte.
    split_at: usize,
    read_at_the_split: bool,
    read_after: bool,
}

fn output_whole(lab: &mut Lab) -> Checked {
    lab.fewer_cases_for_jobs();
    let line = (any::<bool>(), 1..18usize, any::<bool>(), any::<bool>()).prop_map(
        |(on_stderr, split_at, read_at_the_split, read_after)| Line {
            on_stderr,
            split_at,
            read_at_the_split,
            read_after,
        },
    );
    // Inside each of the three characters.
    let edges = [false, true].map(|on_stderr| {
        let line =
            |split_at| Line { on_stderr, split_at, read_at_the_split: true, read_after: true };
        [5, 8, 11].map(line).to_vec()
    });
    lab.for_all(vec(line, 1..6), edges, |lab, lines| lines_arrive(lab, lines))?;
    also_for_commands(lab, &[Kind::SilentCut, Kind::CursorSkips, Kind::Repeated], |it| {
        let is_long = matches!(it.output, Output::ManyLines | Output::LongLine);
        is_long && it.ending == Ending::Success && it.route != Route::AfterEnd
    })
}

fn lines_arrive(lab: &mut Lab, lines: &[Line]) -> Checked {
    // So that a server which trims the whole is judged by exec/output-exact alone.
    const LAST: &str = "zqLASTzq";
    let text = |index: usize| format!("zq{index}<é€😀>{index}zq\n");
    let mut written = [String::new(), String::new()];
    let mut steps = vec![Hold];
    for (index, line) in lines.iter().enumerate() {
        let stream = Stream::BOTH[usize::from(line.on_stderr)];
        let text = text(index);
        let (start, end) = text.as_bytes().split_at(line.split_at.min(text.len()));
        steps.extend([Bytes(stream, start.into()), Hold, Bytes(stream, end.into()), Hold]);
        written[stream as usize] += &text;
    }
    steps.extend([Stdout(LAST.into()), Stderr(ERR.into())]);
    written[0] += LAST;
    written[1] += ERR;

    let job = lab.start_job(Call::new(steps))?;
    let first = job.look()?;
    require(!first.parts.is_error, "a job with no output yet can be read", first)?;
    for line in lines {
        // In prose there is no telling where half a line ends and the server's words begin.
        let joins_halves = lab.tool().joins_anywhere(Stream::BOTH[usize::from(line.on_stderr)]);
        for reads in [line.read_at_the_split && joins_halves, line.read_after] {
            job.advance()?;
            pause(timing::short_pause());
            if reads {
                job.look()?;
            }
        }
    }
    job.leader.go_on(0);
    // A read that raced the last writes would be one that the case does not name.
    job.leader.ends_within(timing::promptly());
    let outcome = job.finish()?;
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let written = &written[stream as usize];
        let output = outcome.output(stream);
        let holds = if outcome.is_exact(stream) && outcome.has_own_place(stream) {
            output == *written
        } else {
            has_each_line_once(&output, written)
        };
        let is_garbled = output.contains(char::REPLACEMENT_CHARACTER);
        let faults = kinds_where([
            (true, Kind::WrongOutput),
            (is_garbled, Kind::Garbled),
            (!written.lines().any(|line| output.contains(line)), Kind::NoOutput),
        ]);
        require(holds, format!("{stream} {}", quote(written)), quote(&output)).of_kinds(faults)
    })
}

/// In order. Prose may show all of the output twice, but not a part of it.
fn has_each_line_once(output: &str, written: &str) -> bool {
    let copies = written.lines().last().map_or(1, |last| output.matches(last).count());
    let places: Option<Vec<usize>> = written.lines().map(|line| output.find(line)).collect();
    places.is_some_and(|places| places.is_sorted())
        && written.lines().all(|line| output.matches(line).count() == copies)
}

const FINISHED_READABLE: Row = Row {
    id: "job/finished-readable",
    level: Must,
    tags: &[Property, Since(2)],
    needs: &[Need::Handle],
    requirement: "A job that ended before its first read still gives its state, and its output or \
                  word of a loss.",
    why: "A server that fails to start has exited by the time that anyone asks why.",
    fix: "Keep a finished job, with its output, at least until it has been read.",
    check: finished_readable,
};

fn finished_readable(lab: &mut Lab) -> Checked {
    [0, 3].into_iter().try_for_each(|code| {
        let job = lab.start_job(Call::new([Hold, out(), Exit(code)]))?;
        job.leader.go_on(0);
        job.leader.ends_within(timing::patience());
        pause(timing::short_timeout());
        let outcome = job.finish()?;
        let has_state = outcome.reads_as_success == (code == 0) || !outcome.tells_status;
        require(
            outcome.has(Stream::Stdout, OUT) && has_state,
            format!("stdout {OUT:?} and exit code {code}"),
            outcome,
        )
    })?;
    also_for_commands(
        lab,
        &[Kind::NoOutput, Kind::WrongOutput, Kind::SilentCut, Kind::Emptied],
        |it| it.route == Route::AfterEnd && it.ending == Ending::Code,
    )
}

const UNREAD_OUTPUT: Row = Row {
    id: "job/unread-output",
    level: Must,
    tags: &[Heavy, Since(2)],
    needs: &[Need::Handle],
    requirement: "32 MiB that nobody reads does not block the job, and a loss is flagged.",
    why: "A dev server logs for hours with nobody looking.",
    fix: "Read the pipes all the time, into a bounded buffer, and say when it has dropped output.",
    check: unread_output,
};

fn unread_output(lab: &mut Lab) -> Checked {
    const MIB: usize = 32;
    let megabyte = Pattern::ascii(1 << 20);
    // With a rest after each megabyte, so that a slow server is told from one that has stopped.
    let floods = (0..MIB).flat_map(|_| [Flood(Stream::Stdout, megabyte), Hold]);
    let steps = [StrictWrites, Hold].into_iter().chain(floods);
    let job = lab.start_job(Call::new(steps).fetching_all())?;
    for written in 0..MIB {
        let expected = format!("the job writes {MIB} MiB with nobody reading");
        let has_moved = job.advance().is_ok();
        if (job.leader.is_writing() && !has_moved)
            || job.sent_at().elapsed() > timing::patience() * 3
        {
            return Err(too_slow(job.sent_at().elapsed()));
        }
        if !has_moved {
            return Err(match job.leader.ended() {
                Some(_) => breach(expected, format!("it was ended after {written} MiB"))
                    .of_kind(Kind::EndedEarly),
                None => Basis::Silence
                    .breach(expected, format!("it is blocked after {written} MiB"))
                    .of_kind(Kind::NoReply),
            });
        }
    }
    job.leader.go_on(0);
    let outcome = job.finish().map_err(|stop| stop.unless_failed(&["truncation/bounded"]))?;
    let returned = outcome.output(Stream::Stdout).len();
    require(
        returned >= MIB << 20 || outcome.admits_cut(Stream::Stdout) || lab.tool().shows_a_screen(),
        "all of the output, or word of a loss",
        format!("{returned} bytes, and no such word (if there is one, give `lost` in an adapter)"),
    )
    .of_kind(Kind::SilentCut)
}
