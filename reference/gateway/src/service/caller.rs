//! What `http` tells the handler about a request, in its extensions.

use std::sync::{Arc, Mutex, PoisonError};

use hyper::http::request::Parts;
use rmcp::RoleServer;
use rmcp::model::JsonObject;
use rmcp::service::RequestContext;

use crate::audit::Address;

#[derive(Clone)]
pub struct Caller {
    pub address: Address,
    /// They go around rmcp's parser, which would copy them seven times.
    arguments: Arc<Mutex<JsonObject>>,
}

impl Caller {
    pub fn new(address: Address, arguments: JsonObject) -> Self {
        Self { address, arguments: Arc::new(arguments.into()) }
    }

    pub(super) fn of(context: &RequestContext<RoleServer>) -> Option<&Self> {
        context.extensions.get::<Parts>()?.extensions.get()
    }

    pub(super) fn take_arguments(&self) -> JsonObject {
        std::mem::take(&mut self.arguments.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
