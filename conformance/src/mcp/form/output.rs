//! The output schemas that tools declare. A run shares them, since a check calls a tool without
//! listing it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use jsonschema::Validator;
use serde_json::Value;

use super::strict::{Departure, Fit};
use crate::base::sync::lock;
use crate::mcp::Era;

#[derive(Default)]
pub struct OutputSchemas(Mutex<BTreeMap<(Era, String), Arc<Declared>>>);

struct Declared {
    schema: Value,
    /// Made when the tool is first called. An invalid schema has none.
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchemas {
    pub(super) fn learn(&self, era: Era, tools: &[Value]) {
        let mut known = lock(&self.0);
        for tool in tools.iter().filter(|tool| tool["outputSchema"].is_object()) {
            let name = tool["name"].as_str().unwrap_or_default();
            known.entry((era, name.into())).or_insert_with(|| {
                Declared { schema: tool["outputSchema"].clone(), validator: OnceLock::new() }.into()
            });
        }
    }

    pub(super) fn result(&self, era: Era, tool: &str, result: &Value) -> Fit {
        let Some(declared) = lock(&self.0).get(&(era, tool.into())).cloned() else { return Ok(()) };
        let compile = || jsonschema::validator_for(&declared.schema).ok();
        match (declared.validator.get_or_init(compile), result.get("structuredContent")) {
            (None, _) => Ok(()),
            (_, None | Some(Value::Null)) if result["isError"] == true => Ok(()),
            (_, None) => {
                Err(Departure { path: String::new(), problem: "no structured content".into() })
            }
            (Some(validator), Some(content)) => validator.validate(content).map_err(|error| {
                let path = error.instance_path().as_str().replace('/', ".");
                Departure { path: format!("structuredContent{path}"), problem: error.to_string() }
            }),
        }
    }
}
