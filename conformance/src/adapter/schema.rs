//! Finds its way in a tool's input schema.

use serde_json::Value;

/// The schema of the object that holds a tool's arguments.
pub fn arguments_schema<'a>(listed: &'a Value, inside: Option<&str>) -> &'a Value {
    let root = &listed["inputSchema"];
    inside.map_or(root, |outer| {
        let nested = variants(root, &root["properties"][outer]);
        nested.into_iter().find(|variant| variant["properties"].is_object()).unwrap_or(&Value::Null)
    })
}

/// A schema with what it refers to and the alternatives that it allows.
pub fn variants<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let resolve = |schema: &'a Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    let alternatives =
        ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    [schema]
        .into_iter()
        .chain(alternatives)
        .flat_map(|schema| [Some(schema), resolve(schema)])
        .flatten()
        .collect()
}
