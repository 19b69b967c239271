//! What is sent to a job's stdin arrives.

use shellproof_probe::Digest;

use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[INPUT_DELIVERED, INPUT_CLOSES];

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
        lab.bell().holds_within(timing::promptly() + timing::overtime(), has_all);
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
        return Err(Basis::Lateness.breach("EOF on stdin", "the read still blocks"));
    }
    let heard = job.leader.stdin_within(Duration::ZERO);
    let expected = Digest::of(b"zqLAST\n");
    let observed = heard.as_ref().map_or("nothing".into(), Digest::to_string);
    require(heard.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
}
