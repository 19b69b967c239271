//! Our stdin and stdout. A host's pipes may only block, so tokio serves them from threads.

use std::io;

pub type Reader = tokio::io::Stdin;
pub type Writer = tokio::io::Stdout;

pub fn stdin() -> io::Result<Reader> {
    Ok(tokio::io::stdin())
}

pub fn stdout() -> io::Result<Writer> {
    Ok(tokio::io::stdout())
}

/// A pipe shows its end only once it is empty. A host that has left shows by the failed write.
pub async fn stdin_closed() {
    std::future::pending().await
}
