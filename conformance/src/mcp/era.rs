//! The two ways in which a client introduces itself.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::features::capabilities;

const LEGACY_VERSION: &str = "2025-11-25";
const MODERN_VERSION: &str = "2026-07-28";

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Era {
    /// 2024-11-05 to 2025-11-25, which open with `initialize`
    Legacy,
    /// 2026-07-28, where every request carries its own `_meta`
    Modern,
}

impl Era {
    pub fn version(self) -> &'static str {
        match self {
            Self::Legacy => LEGACY_VERSION,
            Self::Modern => MODERN_VERSION,
        }
    }

    /// The method and parameters of the first request.
    pub fn opening(self) -> (&'static str, Value) {
        let client = client_info();
        match self {
            Self::Legacy => (
                "initialize",
                json!({"protocolVersion": LEGACY_VERSION, "capabilities": capabilities(), "clientInfo": client}),
            ),
            Self::Modern => ("server/discover", json!({})),
        }
    }

    /// With what every request of this era carries.
    pub fn params(self, mut params: Value) -> Value {
        if self == Self::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN_VERSION.into();
            meta["io.modelcontextprotocol/clientInfo"] = client_info();
            meta["io.modelcontextprotocol/clientCapabilities"] = capabilities();
        }
        params
    }
}

fn client_info() -> Value {
    json!({"name": "shellproof", "version": env!("CARGO_PKG_VERSION")})
}
