//! The process-wide async runtime and cryptography provider of the proxy.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

const MAX_WORKER_THREADS: usize = 4;

/// Returns the proxy's dedicated runtime, so that a subject that blocks its own threads cannot stall calls.
pub(crate) fn get_runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // Cargo unifies features, so the subject's own reqwest needs a TLS provider from here on too.
        let _ = build_crypto_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKER_THREADS);
        let runtime =
            Builder::new_multi_thread().worker_threads(threads).thread_name("mira-endpoint").enable_all().build();
        runtime.expect("failed to start the proxy's threads")
    });
    &RUNTIME
}

/// Returns 128 random bits in hexadecimal.
pub(crate) fn generate_token() -> String {
    let mut bytes = [0; 16];
    build_crypto_provider().secure_random.fill(&mut bytes).expect("failed to read random bytes");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

#[allow(deprecated, reason = "rustls prefers aws-lc, which takes minutes more to build")]
fn build_crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
