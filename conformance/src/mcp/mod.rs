//! Raw JSON-RPC in both protocol eras, over stdio or HTTP.
//!
//! It is our own because the harness must send, and notice, what an SDK would hide. A check holds
//! a `client`. Its `sender` sends, and sends again where a server may ask for that; `limits` says
//! when. What comes back is gathered in a `buffer`, sorted by the `inbox`, and held to its `form`.

mod buffer;
mod client;
mod era;
mod features;
mod form;
mod http;
mod inbox;
mod limits;
mod reply;
mod sender;
mod stdio;
mod transcript;

pub use self::buffer::Bulk;
pub use self::client::{Client, Ticket};
pub use self::era::Era;
pub use self::features::answer_request;
pub use self::form::{Departures, Inspector, Malformed, Norm, OutputSchemas};
pub use self::http::{Endpoint, HeaderMarks, Http, marked_arguments, tls};
pub use self::inbox::Inbox;
pub use self::limits::{Life, Pacer, Rate, Runs, Throttle};
pub use self::reply::{Answer, Reply};
pub use self::sender::Transport;
pub use self::stdio::{Pipes, Stdio};
pub use self::transcript::Transcript;
