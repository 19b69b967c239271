//! The values that no report or message may show.

use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

use base64::prelude::*;
use regex::Regex;

use super::regex;

const REDACTED: &str = "[redacted]";
/// A shorter secret is hidden only where it stands as a word, or it would ruin the report.
const SHORTEST_ANYWHERE: usize = 6;
/// A longer one, such as a key file, is hidden piece by piece.
const LONGEST_WHOLE: usize = 200;

static SECRETS: RwLock<Secrets> =
    RwLock::new(Secrets { certain: BTreeSet::new(), patterns: Vec::new() });

struct Secrets {
    /// The others are only suspected.
    certain: BTreeSet<String>,
    /// With each one's secret, the longest first.
    patterns: Vec<(String, Regex)>,
}

pub fn keep_secret(secret: &str) {
    let forms = hide(secret);
    SECRETS.write().unwrap_or_else(PoisonError::into_inner).certain.extend(forms);
}

/// For a value that only may be a secret.
pub fn suspect(value: &str) {
    hide(value);
}

/// Shows a suspected value again, once it has turned out to mean something else.
pub fn acquit(value: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if !secrets.certain.contains(value) {
        secrets.patterns.retain(|(form, _)| form != value);
    }
}

/// Returns the forms in which it is hidden.
fn hide(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let is_whole = secret.len() <= LONGEST_WHOLE;
    let mut forms = Vec::from_iter(is_whole.then(|| secret.to_owned()));
    if is_whole && secret.len() >= SHORTEST_ANYWHERE {
        forms.push(BASE64_STANDARD_NO_PAD.encode(secret));
    }
    if !is_whole || secret.contains('\n') {
        forms.extend(regex!(r"\S{8,200}").find_iter(secret).map(|piece| piece.as_str().into()));
    }
    forms.retain(|form| !form.is_empty());
    let patterns = &mut SECRETS.write().unwrap_or_else(PoisonError::into_inner).patterns;
    for form in &forms {
        let place = patterns.binary_search_by(|(it, _)| (form.len(), form).cmp(&(it.len(), it)));
        if let Err(place) = place {
            let pattern = Regex::new(&pattern_for(form)).expect("a short secret fits a pattern");
            patterns.insert(place, (form.clone(), pattern));
        }
    }
    forms
}

/// JSON, URLs, HTML and shells each escape in their own way, but all leave letters and digits be.
fn pattern_for(secret: &str) -> String {
    let spelled = |character: char| {
        let itself = regex::escape(&character.to_string());
        if character.is_ascii_alphanumeric() {
            return itself;
        }
        let escapes =
            r"(?:\\+u\{?[0-9a-fA-F]{2,6}\}?){1,2}|(?:(?:%(?:25)*|\\+x)[0-9a-fA-F]{2}){1,4}";
        let own = match character {
            ' ' => r"|\+",
            '\'' => r#"|'\\''|'"'"'"#,
            _ if character.is_control() => r"|\\+[nrt]",
            _ => "",
        };
        format!(r"(?:{escapes}|&#?[a-zA-Z0-9]{{2,6}};{own}|\\*{itself})")
    };
    let pattern: String = secret.chars().map(spelled).collect();
    if secret.len() >= SHORTEST_ANYWHERE {
        return pattern;
    }
    // In JSON, the letter of an escape may stand just before it.
    format!(r"(?:(?-u:\b{{start-half}})|(?<after>\\[nrt])){pattern}(?-u:\b{{end-half}})")
}

pub fn redact(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let hidden = format!("${{after}}{REDACTED}");
    let hide =
        |text: String, (_, pattern): &(String, Regex)| pattern.replace_all(&text, &hidden).into();
    secrets.patterns.iter().fold(text.to_owned(), hide)
}

/// Whether a header, an option or a variable of this name is likely to hold a secret.
pub fn is_credential(name: &str) -> bool {
    let words = regex!("([a-z0-9])([A-Z])").replace_all(name, "$1 $2");
    regex!(
        r"(?ix) secret | passw | passphrase | cookie | credential | bearer | authori[sz]ation | signature
        | (token|key|keys|pass|pwd|auth|authn|authentication) ([^a-z]|$)
        | (^|[^a-z]) (pat|pw|pin|otp|jwt|sig|psk|creds?|salt) ([^a-z]|$)"
    )
    .is_match(&words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        keep_secret("p@ß \"w0/rd'");
        for echo in [
            "p@ß \"w0/rd'",
            r#"p@\u00df \"w0\/rd'"#,
            r#"p@\\u00df \\\"w0/rd'"#,
            "p%40%C3%9F+%22w0%2Frd%27",
            "p@ß &quot;w0/rd&#39;",
            r#"p@ß "w0/rd'\''"#,
            "cEDDnyAidzAvcmQn",
        ] {
            assert_eq!(redact(&format!("<{echo}>")), "<[redacted]>", "{echo}");
        }
    }

    #[test]
    fn a_short_one_is_hidden_only_as_a_word() {
        keep_secret("qx7");
        assert_eq!(
            redact(r"qx7 =qx7, \nqx7 aqx7 qx77"),
            r"[redacted] =[redacted], \n[redacted] aqx7 qx77"
        );
    }

    #[test]
    fn only_a_suspect_can_be_acquitted() {
        keep_secret("zq_certain");
        for value in ["zq_certain", "zq_suspected"] {
            suspect(value);
            assert_eq!(redact(value), REDACTED);
            acquit(value);
        }
        assert_eq!(redact("zq_certain zq_suspected"), "[redacted] zq_suspected");
    }

    #[test]
    fn each_line_of_a_key_file_is_hidden() {
        keep_secret(&format!("BEGIN\n{}\nMIIEvQIBADANBg\nEND", "kq".repeat(200)));
        assert_eq!(redact("line 3: MIIEvQIBADANBg"), "line 3: [redacted]");
    }
}
