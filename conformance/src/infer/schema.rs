//! A tool's arguments, as its input schema has them.

use serde_json::Value;

use crate::adapter::{arguments_schema, variants};
use crate::base::regex;

/// `timeoutSeconds` and `timeout_seconds` both give `timeout`, `seconds`.
pub fn words_of(name: &str) -> Vec<String> {
    let words = regex!("[A-Z]+[a-z0-9]*|[a-z0-9]+").find_iter(name);
    words.map(|word| word.as_str().to_lowercase()).collect()
}

/// Whether any of `words` is in the space-separated `list`.
pub fn any_of(words: &[String], list: &str) -> bool {
    words.iter().any(|word| list.split(' ').any(|listed| listed == word))
}

#[derive(Clone)]
pub struct Field<'a> {
    pub name: &'a str,
    /// The name's words, run together.
    pub key: String,
    pub is_required: bool,
    root: &'a Value,
    variants: Vec<&'a Value>,
}

impl<'a> Field<'a> {
    pub fn allows(&self, kind: &str) -> bool {
        let mut types = self.variants.iter().map(|variant| &variant["type"]);
        types.any(|types| {
            types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()))
        })
    }

    pub fn is_number(&self) -> bool {
        self.allows("integer") || self.allows("number")
    }

    pub fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.variants.iter().map(|variant| &variant[keyword]).find(|value| !value.is_null())
    }

    pub fn description(&self) -> &'a str {
        self.get("description").and_then(Value::as_str).unwrap_or_default()
    }

    /// The values of its enum, or of its items' enum.
    pub fn options(&self) -> Vec<&'a Value> {
        let of_items =
            self.get("items").map(|items| variants(self.root, items)).unwrap_or_default();
        let listed = |schema: &'a Value| {
            schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"))
        };
        self.variants.iter().copied().chain(of_items).flat_map(listed).collect()
    }

    /// The first of the space-separated `keys` that one of its options spells, in any case.
    pub fn option(&self, keys: &str) -> Option<Value> {
        let options = self.options();
        let spells = |option: &&Value, key: &str| {
            option.as_str().is_some_and(|it| words_of(it).concat() == words_of(key).concat())
        };
        let found = keys.split(' ').find_map(|key| options.iter().find(|it| spells(it, key)));
        let found = (*found?).clone();
        Some(if self.allows("array") && !self.allows("string") {
            vec![found].into()
        } else {
            found
        })
    }

    /// Whether it may take the name of a job or a session.
    pub fn takes_an_id(&self) -> bool {
        let is_named = regex!(concat!(
            "(id|handle|token)$|^(target)?(job|process|proc|task|session|terminal|pane|execution|pty)?",
            "(name|key|label)?$",
        ))
        .is_match(&self.key);
        let is_scalar = self.allows("string") || self.is_number() || self.get("type").is_none();
        // An optional `target` is a machine, and a required one is what the call is about.
        let is_another_kind = regex!("client|confirm|auth|request").is_match(&self.key)
            || (self.key == "target" && !self.is_required);
        is_named && is_scalar && self.options().is_empty() && !is_another_kind
    }

    pub fn takes_a_session(&self) -> bool {
        let noun = regex!("session|terminal|shell.|pane|pty|console|thread|context|tab|window");
        self.takes_an_id() && noun.is_match(&self.key)
    }

    /// Whether it chooses among the things that one tool does.
    pub fn dispatches(&self) -> bool {
        regex!("^(action|type|op|operation|method|subcommand|verb|(action|command|request)type)$")
            .is_match(&self.key)
    }
}

#[derive(Clone)]
pub struct Fields<'a>(pub Vec<Field<'a>>);

impl<'a> Fields<'a> {
    pub fn of(listed: &'a Value, inside: Option<&str>) -> Self {
        let schema = arguments_schema(listed, inside);
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let root = &listed["inputSchema"];
        let field = |(name, schema): (&'a String, _)| Field {
            name,
            key: words_of(name).concat(),
            is_required: required.iter().any(|it| it == name),
            root,
            variants: variants(root, schema),
        };
        Self(schema["properties"].as_object().into_iter().flatten().map(field).collect())
    }

    pub fn named(&self, name: &str) -> Option<&Field<'a>> {
        self.0.iter().find(|field| field.name == name)
    }

    /// The first of the space-separated `keys` that names a field of one of these types.
    pub fn first(&self, keys: &str, kinds: &[&str]) -> Option<&Field<'a>> {
        let fits = |field: &&Field| {
            kinds.iter().any(|kind| field.allows(kind)) || field.get("type").is_none()
        };
        keys.split(' ').find_map(|key| self.0.iter().filter(fits).find(|field| field.key == key))
    }

    pub fn matching(&self, pattern: &regex::Regex) -> impl Iterator<Item = &Field<'a>> {
        self.0.iter().filter(|field| pattern.is_match(&field.key))
    }
}
