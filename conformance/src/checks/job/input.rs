//! What is sent to a job's stdin arrives.

use shellproof_probe::Digest;

use crate::base::os::Process;
use crate::checks::prelude::*;
use crate::lab::wording;

pub const ROWS: &[Row] = &[INPUT_DELIVERED, INPUT_CLOSES, INPUT_REFUSED];

const INPUT_DELIVERED: Row = Row {
    id: "job/input-delivered",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Input],
    requirement: "Input sent to a job arrives exactly and in order.",
    why: "An answer to a prompt, or a line for a REPL, must be the one that was meant.",
    fix: "Write the text as it is, flush it, and keep stdin open.",
    check: input_delivered,
};

fn input_delivered(lab: &mut Lab) -> Checked {
    let job = lab.start_listening_job()?;
    let mut sent = String::new();
    for line in ["zq1", "  zq2 'a' \"b\" $HOME é€😀 ", &"zq3 ".repeat(200)] {
        let said = job.feed(line)?;
        sent += &format!("{line}\n");
        let heard = || job.leader.stdin_within(Duration::ZERO);
        let has_all = || heard().is_some_and(|heard| heard.length >= sent.len());
        lab.notifier().holds_within(timing::promptly() + timing::overtime(), has_all);
        let expected = Digest::of(sent.as_bytes());
        let observed = heard().map_or("nothing".into(), |heard| heard.to_string());
        require(
            heard().as_ref() == Some(&expected),
            format!("stdin of {expected}"),
            format!("{observed}, after the reply {}", quote(&said.everything())),
        )?;
    }
    Ok(())
}

const INPUT_CLOSES: Row = Row {
    id: "job/input-closes",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Input, Need::NoTerminal],
    requirement: "Where a call can close a job's stdin, the job gets what was sent, then EOF.",
    why: "`sort`, `wc` and `git apply` do nothing until their input ends.",
    fix: "Write what is queued, then close the pipe.",
    check: input_closes,
};

fn input_closes(lab: &mut Lab) -> Checked {
    let job = lab.start_listening_job()?;
    job.feed_the_last("zqLAST")?;
    // It ends at EOF.
    if !job.leader.ends_within(timing::promptly()) {
        return Err(Basis::Lateness
            .breach("EOF on stdin", "the read still blocks")
            .of_kind(Kind::NoEof));
    }
    let heard = job.leader.stdin_within(Duration::ZERO);
    let expected = Digest::of(b"zqLAST\n");
    let observed = heard.as_ref().map_or("nothing".into(), Digest::to_string);
    require(heard.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
}

const INPUT_REFUSED: Row = Row {
    id: "job/input-refused",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Input, Need::NoTerminal],
    requirement: "Input for a job that has closed its stdin is soon refused, and the server carries \
                  on.",
    why: "A model that is told \"sent\" waits for an answer that cannot come.",
    fix: "Handle the broken pipe (Node: the stream's `error` event), and refuse input from then on.",
    check: input_refused,
};

fn input_refused(lab: &mut Lab) -> Checked {
    /// A server that queues its writes learns of the broken pipe only after its reply.
    const TRIES: usize = 5;
    let job = lab.start_job_for_input(Call::new([LeaveStdio, Hold]).replacing_shell())?;
    let holds_it_too = |above: Process| above.stdin_identity() == job.leader.facts.stdin_identity;
    if job.leader.pid.and_then(Process::find).is_none_or(|it| it.ancestors().any(holds_it_too)) {
        return unmet("a process above the command may still hold its stdin");
    }
    let mut said = String::new();
    for _ in 0..TRIES {
        let reply = job.feed("zq")?;
        said = reply.everything();
        let is_closed = regex!(r"(?i)EPIPE|broken|closed|not writable|connection lost");
        if wording::refuses(&reply) || is_closed.is_match(&said) {
            job.let_end()?;
            return lab.carries_on("input for a closed stdin");
        }
        pause(timing::settle_time());
    }
    Err(Basis::Lateness.breach(format!("a refusal within {TRIES} writes"), quote(&said)))
}
