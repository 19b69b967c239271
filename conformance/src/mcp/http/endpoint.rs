//! The address and the headers that the user gave.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

use anyhow::{Context, ensure};
use hyper::Uri;
use hyper::header::HeaderMap;

use crate::base::{clock, trouble};

#[derive(Clone)]
pub struct Endpoint {
    pub uri: Uri,
    pub headers: HeaderMap,
    /// Looked up once, since tokio would take a thread for it and panic if it got none.
    pub(super) addresses: Vec<SocketAddr>,
}

impl Endpoint {
    pub fn new(url: &str, headers: &[(String, String)]) -> anyhow::Result<Self> {
        let uri: Uri = url.parse().context("--url is not a URL")?;
        let is_known = matches!(uri.scheme_str(), Some("http" | "https"));
        ensure!(is_known, "--url must start with http:// or https://");
        let has_login = uri.authority().is_some_and(|authority| authority.as_str().contains('@'));
        ensure!(!has_login, "--url must not hold a login; use --header 'Authorization: ...'");
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let invalid = || format!("--header {name} is not a valid HTTP header");
            let name = hyper::header::HeaderName::try_from(name).with_context(invalid)?;
            map.append(name, value.parse().with_context(invalid)?);
        }
        let mut endpoint = Self { uri, headers: map, addresses: Vec::new() };
        let found = endpoint.address().to_socket_addrs();
        endpoint.addresses.extend(found.context("--url: cannot find its host")?);
        Ok(endpoint)
    }

    /// Whether anything accepts connections there.
    pub fn answers(&self) -> bool {
        let connect = |address| TcpStream::connect_timeout(address, clock::chore_limit());
        self.addresses.iter().any(|address| connect(address).inspect_err(trouble::consider).is_ok())
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.uri.host().unwrap_or_default(), port_of(&self.uri))
    }
}

pub(super) fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn port_of(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if is_secure(uri) { 443 } else { 80 })
}

/// Where `reference` leads from `base`, if that is on the same origin.
pub(super) fn on_same_origin(base: &Uri, reference: &str) -> Option<Uri> {
    let from = base.to_string();
    let from = fluent_uri::Uri::parse(from.split('?').next()?).ok()?;
    let to = fluent_uri::UriRef::parse(reference).ok()?.resolve_against(&from).ok()?;
    let to: Uri = to.as_str().parse().ok()?;
    let origin = |uri: &Uri| {
        let has_login = uri.authority()?.as_str().contains('@');
        let host = uri.host()?.to_lowercase();
        Some((uri.scheme()?.clone(), has_login, host, port_of(uri)))
    };
    (origin(&to)? == origin(base)?).then_some(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_scheme_host_and_port_are_the_same_origin() {
        let base = "http://localhost/a/mcp?key=1".parse().unwrap();
        let path =
            |to| on_same_origin(&base, to).map(|uri| uri.path_and_query().unwrap().to_string());
        assert_eq!(path("mcp/").as_deref(), Some("/a/mcp/"));
        assert_eq!(path("../b?c=d#e").as_deref(), Some("/b?c=d"));
        assert_eq!(path("HTTP://LOCALHOST:80/b").as_deref(), Some("/b"));
        for elsewhere in [
            "https://localhost/a",
            "http://localhost:81/a",
            "//127.0.0.1/a",
            "http://localhost@b.invalid/",
            "http://localhost.b.invalid/",
        ] {
            assert_eq!(path(elsewhere), None, "{elsewhere}");
        }
        let secure = "https://localhost/mcp".parse().unwrap();
        assert!(on_same_origin(&secure, "https://localhost:443/b").is_some());
        assert_eq!(on_same_origin(&secure, "http://localhost:443/b"), None);
    }
}
