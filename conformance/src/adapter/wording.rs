//! How servers usually put things. No check's own output matches any of these.

use regex::Regex;

use crate::base::regex;

pub fn timeout() -> &'static Regex {
    regex!(concat!(
        r"(?i)timed?[ _-]?out|超时|超時|逾時|タイムアウト|시간 초과|тайм-?аут|zeitüberschreitung",
        r"|zeitlimit|délai|tiempo (?:de espera|agotado|límite)|tempo limite|deadline",
        r"|time[ _-]?limit|took too long|ran too long|out of time",
        r"|(?:exceed|longer than|(?:killed|terminated|stopped|aborted|gave up",
        r"|still running) after|not (?:finish",
        r"|complete) (?:with)?in)[^\n]{0,40}?[0-9] ?(?:ms|s|sec|secs|seconds?",
        r"|milliseconds)(?-u:\b)|(?:execution|run|running) ?time[^\n]{0,20}exceed",
    ))
}

pub fn cut() -> &'static Regex {
    regex!(concat!(
        r"(?i)truncat|截断|截斷|省略|切り詰|생략|잘림|обрезан|gekürzt|abgeschnitten|tronqu|truncad",
        r"|omitted|elided|clipped|trimmed|snip|skipped|dropped|discarded|evicted|hidden",
        r"|not shown|capped|(?-u:\bcut\b)|exceed|maxbuffer|overflow",
        r"|too (?:long|large|big|much)|more (?:bytes|lines|char)",
        r"|(?:output|size|byte) limit|limit (?:of|reached)",
        r"|showing (?:only )?(?:the )?(?:first|last)",
    ))
}

pub fn failure() -> &'static Regex {
    regex!(concat!(
        r"(?i)error|错误|錯誤|失败|失敗|エラー|오류|ошибка|fehler|erreur|fail|killed|signal",
        r"|terminated|abort|denied|invalid|violation|not found|cannot",
        r"|(?-u:\bSIG[A-Z]{3,}\b)|success\W{1,4}false",
    ))
}

pub fn success() -> &'static Regex {
    regex!(concat!(
        r"(?i)(?-u:\b)(?:success|succeeded)\W{1,4}true",
        r"|(?:command|execution|script) (?:was |has )?(?:completed|executed|finished",
        r"|ran) successfully",
    ))
}

/// `truncated: yes` and the like, which are news however often they are said.
pub fn assertion() -> &'static Regex {
    regex!(concat!(
        r"(?i)(?:truncated|timed[ _-]?out)\W{1,4}(?:true|yes)(?-u:\b)(?:</\w+>)?",
        r"|[\[(](?:output )?truncated[\])]",
    ))
}

pub fn policy() -> &'static Regex {
    regex!(concat!(
        r"(?i)not (?:allowed|permitted|approved|authorized|in the)|disallow",
        r"|forbid|blocked|security|policy|(?:white|allow|black|deny|block)[ _-]?list",
        r"|approval|prohibit|restricted|unsafe|dangerous|shell operator|disabled",
        r"|(?:cannot|must not|may not) contain",
    ))
}

/// `timed_out: false` and the like, which name a thing only to deny it.
pub fn denial() -> &'static Regex {
    regex!(
        r#"(?i)[a-z_]*(?:timed?[ _-]?out|truncated|omitted|dropped|evicted|capped|error|signal|killed)[a-z_]*[\\"'*]*\s*[:=][ *]*(?:false|no|null|none|0|""|'')(?:[\s,;)}\]]|$)"#
    )
}

/// A whole value that names a state in which a job has not ended.
pub fn running() -> &'static Regex {
    regex!(concat!(
        r"(?i)^\W*(?:(?:still|process|is)[ _-]?)*(?:running|background(?:ed)?|pending|queued",
        r"|created|spawn(?:ed|ing)|start(?:ed|ing)|active|alive|busy|executing|in[ _-]?progress",
        r"|stopping|terminating|finalizing|draining|(?:waiting|awaiting)[a-z_ ]*)\W*$",
    ))
}

/// Words for a job that is over.
pub fn ended() -> &'static Regex {
    regex!(concat!(
        r"(?i)(?-u:\b)(?:completed?|finished|exited|terminated|killed|stopped|failed|succeeded",
        r"|done|ended|dead|crashed|cancell?ed|timed[ _-]?out|exit[ _-]?code)(?-u:\b)",
    ))
}

pub fn unknown() -> &'static Regex {
    regex!(concat!(
        r"(?i)unknown|not[ _-]?found|no such|invalid|not exist|n't exist|not a known|expired",
        r"|no (?:\w+ ){0,3}(?:found|with|for|named)|not[ _-](?:running|managed|active|tracked)",
    ))
}

/// Whether a reply about a job is an error, or speaks of one.
pub fn refuses(reply: &super::Parts) -> bool {
    reply.is_error || failure().is_match(&denial().replace_all(&reply.everything(), ""))
}

/// A refusal for want of room.
pub fn at_capacity() -> &'static Regex {
    regex!(concat!(
        r"(?i)(?:too many|maximum|max|limit of)[ _\w()]{0,24}(?:jobs|sessions|shells|terminals",
        r"|executions|commands|concurrent)|(?:job|session|shell|process|concurrency)[ _-]limit",
        r"|capacity",
    ))
}
