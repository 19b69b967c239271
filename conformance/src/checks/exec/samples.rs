//! What commands really print, and what servers are tempted to tidy, redact or parse.
//!
//! No line says how a command has ended, which in prose would pass for the server's own word.

use proptest::sample::select;

use crate::checks::prelude::*;

const SOURCE: &[&str] = &[
    "def login(user, password=None):",
    "    token = request.headers[\"Authorization\"]",
    "    return f\"{user!r}: {0} %s\" % (token,)",
    "\tif (a < b && c > d) { printf(\"%d\\n\", *p); }",
    "const path = `${root}/a\\\\b`.replace(/\\s+/g, \"$&$1\");",
    "let items: Vec<Option<&str>> = vec![]; // TODO(name): {{ later }}",
    "\"\"\"Doc string.\"\"\"   ",
    "",
    "",
    "",
    "#!/bin/sh",
    "cat <<EOF",
    "EOF",
];

const CONFIG: &[&str] = &[
    "[database]",
    "password = example-not-a-secret",
    "API_KEY=sk-example0000000000000000000000000000",
    "GITHUB_TOKEN: ghp_example00000000000000000000000000000",
    "aws_access_key_id = AKIAEXAMPLE000000000",
    "url: postgres://user:example@db.example:5432/app?ssl=true",
    "Authorization: Bearer example.example.example",
    "-----BEGIN PRIVATE KEY-----",
    "ZXhhbXBsZSBleGFtcGxlIGV4YW1wbGUgZXhhbXBsZSBleGFtcGxlIGV4YW1wbGUg",
    "-----END PRIVATE KEY-----",
    "contact: name@example.com, 192.0.2.1, /home/name/.config",
    "---",
];

const LOG: &[&str] = &[
    "2026-01-02T03:04:05Z INFO listening on http://localhost:3000",
    "WARNING: retrying",
    "WARNING: retrying",
    "WARNING: retrying",
    "WARNING: retrying",
    "Traceback (most recent call last):",
    "  File \"<stdin>\", line 1, in <module>",
    "npm warn deprecated left-pad@1.3.0",
    "bash: no job control in this shell",
    "[=====>    ] 50% 1.2MB/s",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "$ make",
    "user@host:~$ ",
    ">>> ",
];

const JSON: &[&str] = &[
    "{",
    "  \"name\": \"caf\\u00e9 \\\"x\\\" \\n\",",
    "  \"list\": [1.0, 1e3, null, 12345678901234567890],",
    "}",
    "{\"jsonrpc\":\"2.0\",\"method\":\"zq/example\"}",
    "data: {\"a\": []}",
];

const MARKUP: &[&str] = &[
    "<?xml version=\"1.0\"?>",
    "<p class='a'>1 &lt; 2 &amp; <b>3</b></p> <!-- note -->",
    "<script>let a = 1</script><![CDATA[ x ]]>",
    "<system>note</system> <|end|> </output>",
    "# Title",
    "```sh",
    "```",
    "| a | *b* | _c_ | [d](e) |",
    "“quoted” – ﬁ e\u{301} \u{a0}\u{200b}\u{200d} 日本語 👩\u{200d}💻",
];

const KINDS: [&[&str]; 5] = [SOURCE, CONFIG, LOG, JSON, MARKUP];

/// Whole outputs that parse as something other than text.
pub const VALUES: &[&str] =
    &["{\n  \"zq\": 1.0,\n  \"a\": [ ]\n}\n", "[\"zq\", 1.50]", "\"zq\\u00e9\"", "1.10", "null"];

pub fn each_kind() -> impl Iterator<Item = String> {
    KINDS.into_iter().map(page)
}

pub fn document() -> impl Strategy<Value = String> {
    vec(select(KINDS.concat()), 1..12).prop_map(|lines| page(&lines))
}

fn page(lines: &[&str]) -> String {
    format!("\n{}\n", lines.join("\n"))
}
