//! The `sources:` form: a file of the Go server `go.amidman.dev/mcp`, read as that server reads
//! it. Our own keys may stand in it too.

mod before;
mod differences;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;
use shellproof_config::values::{self, CommandText, GoDuration, checked, parse};
use shellproof_config::{
    Config, Connect, MAX_OUTPUT_BYTES, Preset, Sandbox, ToolName, check_variable,
};

pub use self::differences::Written;
use self::tools::ToolRules;

/// Go passes over the keys that it does not know.
type Unknown = BTreeMap<String, IgnoredAny>;

pub struct Reading {
    /// As from `Config::parse`.
    pub config: Config,
    pub warnings: Vec<String>,
    pub written: Written,
}

/// Read first, so that a source of another type is refused for its type and not for its keys.
#[derive(Default, Deserialize)]
struct SourceTypes {
    sources: Option<BTreeMap<String, SourceType>>,
}

#[derive(Deserialize)]
struct SourceType {
    #[serde(rename = "type")]
    _kind: Option<SourceKind>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceKind {
    #[default]
    Shell,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: Option<String>,
    title: Option<String>,
    version: Option<String>,
    #[serde(deserialize_with = "values::before")]
    before: Vec<Option<before::Entry>>,
    #[serde(deserialize_with = "only_source")]
    sources: Source,
    // Ours from here on.
    preset: Option<Preset>,
    #[serde(deserialize_with = "values::tools")]
    tools: Option<Vec<ToolName>>,
    structured_results: Option<bool>,
    disable_command_execute: Option<bool>,
    connect: Option<Spanned<Connect>>,
    #[serde(deserialize_with = "values::present_even_if_empty")]
    sandbox: Option<Sandbox>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
struct Source {
    #[serde(rename = "type")]
    _kind: SourceKind,
    connect: Option<Spanned<Shell>>,
    tools: Option<tools::Block>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shell {
    #[serde(deserialize_with = "values::directory")]
    working_dir: Option<PathBuf>,
    #[serde(deserialize_with = "timeout")]
    timeout: GoDuration,
    #[serde(deserialize_with = "bytes")]
    max_output_bytes: usize,
    shell: Option<String>,
    shell_flags: Option<Vec<String>>,
    env: Option<BTreeMap<String, Option<String>>>,
    // Ours from here on.
    max_timeout: GoDuration,
    #[serde(deserialize_with = "values::output_bytes")]
    default_output_bytes: usize,
    wait: GoDuration,
    stop_grace: GoDuration,
    save_output: Option<bool>,
    tidy_text: Option<bool>,
    inherit_env: Option<Vec<String>>,
    also_inherit: Option<Vec<String>>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// `None` for a file that is not in this form.
pub fn read(text: &str, file: &str) -> anyhow::Result<Option<Reading>> {
    if parse::<SourceTypes>(text, file)?.sources.is_none_or(|sources| sources.is_empty()) {
        return Ok(None);
    }
    let given: File = parse(text, file)?;
    let source = given.sources;
    let mut warnings = Warnings::default();
    warnings.ignore("", &given.unknown);
    warnings.ignore("source.", &source.unknown);
    let plain = match (given.connect, source.connect) {
        (Some(connect), Some(_)) => {
            let line = connect.referenced.line();
            bail!("{file}:{line}: connect: also given under sources; keep one")
        }
        (connect, None) => connect,
        (None, Some(Spanned { value, referenced, defined })) => {
            Some(Spanned::new(value.convert(&mut warnings), referenced, defined))
        }
    };
    let entries = given.before.into_iter().flatten();
    let before = entries.map(|entry| entry.convert(&mut warnings)).collect();
    let tools = source.tools.unwrap_or_default().compile(&mut warnings);
    let ToolRules { prefix, hidden } = tools.with_context(|| format!("{file}: tools"))?;
    let written = Written::of(text, plain.as_ref().map(|connect| &connect.value));
    let warnings = warnings.0.iter().map(|warning| format!("{file}: {warning}")).collect();
    let named = |name: Option<String>| name.filter(|name| !name.is_empty());
    let config = Config {
        preset: given.preset,
        name: named(given.name),
        title: named(given.title),
        version: named(given.version),
        tools: given.tools,
        structured_results: given.structured_results,
        disable_command_execute: given.disable_command_execute.unwrap_or_default(),
        before,
        sandbox: given.sandbox,
        plain,
        tool_prefix: prefix,
        hidden_tools: hidden,
        ..Config::default()
    };
    Ok(Some(Reading { config, warnings, written }))
}

impl Shell {
    fn convert(self, warnings: &mut Warnings) -> Connect {
        warnings.ignore("connect.", &self.unknown);
        if self.max_output_bytes > MAX_OUTPUT_BYTES {
            let bytes = self.max_output_bytes;
            warnings.add(format!("max_output_bytes: {bytes} is lowered to {MAX_OUTPUT_BYTES}"));
        }
        let mut env = BTreeMap::new();
        for (name, value) in self.env.unwrap_or_default() {
            let value = value.unwrap_or_default();
            match check_variable(&name, &value) {
                Ok(()) => drop(env.insert(name, value)),
                Err(reason) => warnings.add(format!("env: {reason}, and is left out")),
            }
        }
        Connect {
            working_dir: self.working_dir,
            timeout: self.timeout,
            max_timeout: self.max_timeout,
            max_output_bytes: self.max_output_bytes.min(MAX_OUTPUT_BYTES),
            default_output_bytes: self.default_output_bytes,
            wait: self.wait,
            stop_grace: self.stop_grace,
            save_output: self.save_output,
            tidy_text: self.tidy_text,
            shell: self.shell.filter(|shell| !shell.is_empty()).map(CommandText),
            shell_flags: self.shell_flags.filter(|flags| !flags.is_empty()),
            env,
            inherit_env: self.inherit_env,
            also_inherit: self.also_inherit.unwrap_or_default(),
            ..Connect::default()
        }
    }
}

#[derive(Default)]
struct Warnings(Vec<String>);

impl Warnings {
    fn add(&mut self, warning: String) {
        self.0.push(warning);
    }

    fn ignore(&mut self, place: &str, unknown: &Unknown) {
        for key in unknown.keys() {
            self.add(format!(
                "{place}{:.80}: unknown key, ignored",
                key.escape_debug().to_string()
            ));
        }
    }
}

fn only_source<'de, D: Deserializer<'de>>(input: D) -> Result<Source, D::Error> {
    checked(input, |sources: BTreeMap<String, Source>| match sources.len() {
        0 | 1 => Ok(sources.into_values().next().unwrap_or_default()),
        count => Err(format!("{count} sources; one server serves one shell source")),
    })
}

/// Go reads a bare 0 as the duration "0".
fn duration(value: Value) -> Result<GoDuration, String> {
    if value.as_f64() == Some(0.0) { Ok(GoDuration::default()) } else { value.try_into() }
}

fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<GoDuration, D::Error> {
    checked(input, duration)
}

/// Go drops a fraction.
fn bytes<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    checked(input, |value: Value| match value.as_f64() {
        Some(bytes) if bytes > -1.0 => Ok(bytes as usize),
        None if value.is_null() => Ok(0),
        _ => Err("expected a whole number, zero or more, in digits and without quotes".into()),
    })
}
