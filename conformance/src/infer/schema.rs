//! A tool's arguments, as its input schema has them.

use serde_json::Value;

use super::words::{self, Words, words_of};
use crate::adapter::{arguments_schema, variants};
use crate::base::regex;

pub fn name_of(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}

pub fn description_of(tool: &Value) -> &str {
    tool["description"].as_str().unwrap_or_default()
}

/// What a tool is for stands in its first sentence; the rest may mention anything.
pub fn summary(tool: &Value) -> &str {
    regex!(r"[.!]\s|。|\n\s*\n").split(description_of(tool).trim()).next().unwrap_or_default()
}

/// Then the lists of words may well miss what it says.
pub fn is_foreign(tool: &Value) -> bool {
    let text = format!("{} {}", name_of(tool), summary(tool));
    let said = words_of(&text);
    let is_known = |word: &String| words::is_familiar(word) && !words::SHELL.has(word);
    !words::ENGLISH.among(&said) && (sounds_foreign(&text) || !said.iter().any(is_known))
}

pub fn sounds_foreign(text: &str) -> bool {
    text.chars().any(|it| it.is_alphabetic() && !it.is_ascii()) || words::FOREIGN.said_in(text)
}

#[derive(Clone)]
pub struct Field<'a> {
    pub name: &'a str,
    pub words: Vec<String>,
    /// The same, run together.
    pub key: String,
    pub is_required: bool,
    root: &'a Value,
    variants: Vec<&'a Value>,
}

impl<'a> Field<'a> {
    pub fn is(&self, list: Words) -> bool {
        list.has(&self.key)
    }

    pub fn allows(&self, kind: &str) -> bool {
        let mut types = self.variants.iter().map(|variant| &variant["type"]);
        types.any(|types| {
            types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()))
        })
    }

    pub fn is_number(&self) -> bool {
        self.allows("integer") || self.allows("number")
    }

    pub fn is_switch(&self, list: Words) -> bool {
        self.allows("boolean") && self.is(list)
    }

    /// It takes any value of one of these types.
    pub fn takes_any(&self, kinds: &[&str]) -> bool {
        (kinds.iter().any(|kind| self.allows(kind)) || self.get("type").is_none())
            && self.options().is_empty()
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

    /// The option that comes first in `list`, however it is spelt.
    pub fn option(&self, list: Words) -> Option<Value> {
        let rank = |option: &Value| list.rank_of(&words_of(option.as_str()?).concat());
        let ranked = self.options().into_iter().filter_map(|it| Some((rank(it)?, it)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, option)| self.holding(option))
    }

    pub fn holding(&self, value: &Value) -> Value {
        let is_a_list = self.allows("array") && !self.allows("string");
        if is_a_list { vec![value.clone()].into() } else { value.clone() }
    }

    /// The arguments inside it, where it is an object.
    pub fn children(&self) -> Fields<'a> {
        let object = self.variants.iter().find(|it| it["properties"].is_object());
        Fields::in_object(self.root, object.unwrap_or(&&Value::Null))
    }

    /// Whether it may take the name of a job or a session.
    pub fn takes_an_id(&self) -> bool {
        let names_a_thing = |word: &String| {
            [words::JOB, words::PROCESS, words::SESSION, words::ID_WORD]
                .iter()
                .any(|it| it.has(word))
                || ["terminal", "console", "pty", "execution"].contains(&word.as_str())
        };
        let is_named = ["id", "handle", "token"].iter().any(|end| self.key.ends_with(end))
            || self.words.iter().all(names_a_thing)
            || (self.is_required
                && words_of(self.description()).iter().take(3).any(|it| it == "id"));
        is_named && self.takes_any(&["string", "integer", "number"]) && !self.is(words::NOT_AN_ID)
    }

    pub fn takes_a_session(&self) -> bool {
        let lists = [words::SESSION, words::SHELL];
        self.takes_an_id() && (self.key == "target" || lists.iter().any(|it| it.among(&self.words)))
    }
}

#[derive(Clone)]
pub struct Fields<'a>(pub Vec<Field<'a>>);

impl<'a> Fields<'a> {
    pub fn of(listed: &'a Value, inside: Option<&str>) -> Self {
        Self::in_object(&listed["inputSchema"], arguments_schema(listed, inside))
    }

    /// An object may be one of several, and then has the arguments of them all.
    pub fn in_object(root: &'a Value, schema: &'a Value) -> Self {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let objects = variants(root, schema).into_iter();
        let mut fields: Vec<Field> = Vec::new();
        let mut places = std::collections::HashMap::new();
        for (name, schema) in objects.filter_map(|it| it["properties"].as_object()).flatten() {
            let place = *places.entry(name).or_insert_with(|| {
                let (words, is_required) = (words_of(name), required.iter().any(|it| it == name));
                let key = words.concat();
                fields.push(Field { name, words, key, is_required, root, variants: Vec::new() });
                fields.len() - 1
            });
            fields[place].variants.extend(variants(root, schema));
        }
        Self(fields)
    }

    pub fn named(&self, name: &str) -> Option<&Field<'a>> {
        self.0.iter().find(|field| field.name == name)
    }

    /// The one that comes first in `list`, of those that take any value of one of these types.
    pub fn first(&self, list: Words, kinds: &[&str]) -> Option<&Field<'a>> {
        let fitting = self.0.iter().filter(|field| field.takes_any(kinds));
        let ranked = fitting.filter_map(|field| Some((list.rank_of(&field.key)?, field)));
        ranked.min_by_key(|(rank, field)| (*rank, field.key.len())).map(|(_, field)| field)
    }

    pub fn switches(&self, list: Words) -> impl Iterator<Item = &Field<'a>> {
        self.0.iter().filter(move |field| field.is_switch(list))
    }
}

/// The one argument that holds all the others, if there is one.
pub fn wrapper(listed: &Value) -> Option<&str> {
    match &Fields::of(listed, None).0[..] {
        [only] if !only.children().0.is_empty() => Some(only.name),
        _ => None,
    }
}
