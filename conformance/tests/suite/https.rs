//! `https`, through a proxy whose certificate comes from an authority of the test's own.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use assert_cmd::Command;
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::*;

/// `ca.pem` has signed `proxy.pem` for 127.0.0.1. `other.pem` has signed nothing.
fn certificates() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                  -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("ca", ""), ("other", ""), ("proxy", signed)] {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        Command::new("openssl").current_dir(&folder).args(words.split_whitespace()).ok().unwrap();
    }
    folder
}

/// Its thread lasts as long as the tests do.
fn proxy(keys: &Path, server: SocketAddr) -> u16 {
    let chain = vec![CertificateDer::from_pem_file(keys.join("proxy.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(keys.join("proxy.key")).unwrap();
    #[allow(deprecated, reason = "the harness has no other provider")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    let serve = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((client, _)) = listener.accept().await {
            let client = acceptor.accept(client);
            tokio::spawn(async move {
                let mut client = client.await?;
                let mut server = tokio::net::TcpStream::connect(server).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    std::thread::spawn(move || runtime.block_on(serve));
    port
}

/// The flawed server, which runs until this is dropped.
struct Behind(std::process::Child);

impl Behind {
    fn start(address: SocketAddr, flaws: &str) -> Self {
        let mut command = std::process::Command::new(flawed_server());
        command.args(["--listen", &address.to_string()]).args(flaws.split_whitespace());
        let server =
            Self(command.env("SHELLPROOF_TOKEN", TOKEN).stderr(Stdio::null()).spawn().unwrap());
        // It announces nothing.
        let answers = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            std::net::TcpStream::connect(address).is_ok()
        };
        assert!((0..3000).any(answers));
        server
    }
}

impl Drop for Behind {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn run(keys: &Path, url: &str, words: &str) -> Command {
    let mut command = shellproof();
    command.current_dir(keys).args(["run", "--json", "-", "--only", "http", "--url", url]);
    command.args(["--header", &format!("Authorization: Bearer {TOKEN}")]);
    command.args(words.split_whitespace());
    command
}

#[test]
fn a_certificate_counts_only_from_a_trusted_authority_and_for_its_own_name() {
    let (keys, address) = (certificates(), free_address());
    let (keys, _server) = (keys.path(), Behind::start(address, ""));
    let port = proxy(keys, address);
    let url = format!("https://127.0.0.1:{port}/mcp");
    let passes = |mut command| finish(&mut command).exits(0).ids_with(&["pass"]).len();
    assert_eq!(passes(run(keys, &url, "--ca ca.pem")), 3);
    let mut by_the_system = run(keys, &url, "--ca other.pem");
    by_the_system.env("SSL_CERT_FILE", "ca.pem");
    assert_eq!(passes(by_the_system), 3);

    let other_name = format!("https://localhost:{port}/mcp");
    for (url, words, complaint) in [
        (&url, "", "--ca FILE"),
        (&url, "--ca other.pem", "UnknownIssuer"),
        (&other_name, "--ca ca.pem", "not valid for name"),
        (&url, "--ca ca.key", "holds no certificate"),
        (&url, "--ca absent.pem", "absent.pem"),
        (&format!("http://{address}/mcp"), "--ca ca.pem", "--ca needs a server at an https://"),
    ] {
        finish(&mut run(keys, url, words)).exits(2).says(complaint);
    }
}

/// Sent in the clear, a stranger's request would be refused whatever the server makes of tokens.
#[test]
fn a_call_with_no_token_goes_over_tls_too() {
    let (keys, address) = (certificates(), free_address());
    let _server = Behind::start(address, "--flaw token-only-at-opening");
    let url = format!("https://127.0.0.1:{}/mcp", proxy(keys.path(), address));
    finish(&mut run(keys.path(), &url, "--ca ca.pem")).exits(1).says("with no token runs nothing");
}
