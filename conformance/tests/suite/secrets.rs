//! No secret that the user gives reaches the terminal or a report, even where the server echoes it.

use crate::inference::adapter;
use crate::support::*;

/// Everything that a run with these arguments prints and saves.
fn all_output(arguments: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = shellproof();
    command.current_dir(&folder).env("GITHUB_ACTIONS", "true").env("ZQ_TOKEN", "inheritedword");
    command.args("run -v --only snapshot/failure --json a --junit b --markdown c".split(' '));
    let ran = finish(command.args(arguments));
    finish(shellproof().current_dir(&folder).args(["compare", "a", "--html", "d"]));
    let saved = ["a", "b", "c", "d"].map(|name| std::fs::read_to_string(folder.path().join(name)));
    saved.into_iter().flatten().chain([ran.stdout, ran.stderr]).collect()
}

#[track_caller]
fn hides(output: &str, secrets: &str) {
    assert!(output.contains("[redacted]"), "{output}");
    for secret in secrets.split(' ') {
        assert!(!output.contains(secret), "{secret} is in {output}");
    }
}

#[test]
fn not_from_a_launch() {
    let file = adapter("tools: [{constants: {api_key: fromtheadapter}}]");
    let echoes = r#"echo "$A $DB_PASSWORD $URL $ZQ_TOKEN $*" >&2; exec "$0" --flaw swaps-streams"#;
    let options = format!(
        "--env A=tok4Env9x7Q --env DB_PASSWORD=zqv --env URL=pg://app:inaurl@db.invalid \
         --env MODE=production --arg token=fromanarg --arg options={{\"key\":\"nestedword\"}} \
         --adapter {} -- sh -c",
        file.path().display()
    );
    let arguments = ["--token", "inargv", "-H", "Authorization: Bearer afterbearer"];
    let options: Vec<&str> = options.split(' ').collect();
    let output = all_output(&[&options[..], &[echoes, flawed_server()], &arguments].concat());
    hides(&output, "tok4Env9x7Q zqv inaurl fromanarg nestedword inargv afterbearer");
    hides(&output, "fromtheadapter inheritedword");
    assert!(output.contains("--env 'MODE=production'"), "{output}");
}

#[test]
fn nor_from_a_url() {
    let url = "http://127.0.0.1:{port}/sk-0123456789abcdef/mcp?api_key=inaquery";
    let server = [flawed_server(), "--listen", "127.0.0.1:{port}"];
    let options = ["--url", url, "--header", "X-Tenant: inaheader", "--"];
    hides(&all_output(&[&options[..], &server].concat()), "0123456789abcdef inaquery inaheader");
}

#[test]
fn nor_from_a_mistake_in_the_usage() {
    hides(&all_output(&["--arg", r#"options={"token": "halfjson"#]), "halfjson");
    hides(&all_output(&["--header", "A: unusedword", "--", "x", "--key", "inargv"]), "inargv");
}
