//! `https`: the system's roots, and those of `--ca`. Nothing turns verification off.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, ensure};
use shellproof_common::file::read_text;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{CertificateError, ClientConfig, Error, RootCertStore};

const MAX_FILE_MIB: usize = 8;

static ADDED_ROOTS: OnceLock<RootCertStore> = OnceLock::new();

/// Call it before the first connection.
pub fn trust(file: &Path) -> anyhow::Result<()> {
    let mut roots = RootCertStore::empty();
    let invalid = || format!("--ca {} has a certificate that cannot be read", file.display());
    for certificate in CertificateDer::pem_slice_iter(read_text(file, MAX_FILE_MIB)?.as_bytes()) {
        roots.add(certificate.with_context(invalid)?).with_context(invalid)?;
    }
    ensure!(!roots.is_empty(), "--ca {} holds no certificate in PEM form", file.display());
    let _ = ADDED_ROOTS.set(roots);
    Ok(())
}

fn connector() -> &'static TlsConnector {
    static CONNECTOR: OnceLock<TlsConnector> = OnceLock::new();
    CONNECTOR.get_or_init(|| {
        let mut roots = ADDED_ROOTS.get().cloned().unwrap_or_else(RootCertStore::empty);
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "it has no post-quantum key exchange, and is small to build")]
        let provider = ring::default_provider();
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for them")
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Arc::new(config).into()
    })
}

pub(super) async fn secure(socket: TcpStream, host: &str) -> anyhow::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    connector().connect(name, socket).await.map_err(|error| {
        let hint = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "\nhint: if you trust whoever signed it, give their certificate with --ca FILE"
            }
            Some(Error::InvalidMessage(_)) => "\nhint: if it speaks plain HTTP, use http://",
            _ => "",
        };
        anyhow!("no TLS connection to {host}: {error}{hint}")
    })
}
