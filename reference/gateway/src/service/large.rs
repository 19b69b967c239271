//! The arguments of a large call, which go around rmcp's parser in the request's extensions.

use std::sync::{Arc, Mutex};

use hyper::http::request::Parts;
use rmcp::model::JsonObject;

#[derive(Clone)]
pub struct LargeArguments(Arc<Mutex<JsonObject>>);

impl LargeArguments {
    pub fn attach(arguments: JsonObject, request: &mut Parts) {
        request.extensions.insert(Self(Arc::new(arguments.into())));
    }

    pub(super) fn take_from(request: &Parts) -> Option<JsonObject> {
        let mut arguments = request.extensions.get::<Self>()?.0.lock().ok()?;
        Some(std::mem::take(&mut arguments))
    }
}
