//! The URL and API key that route a subject's model calls through Mira's proxy.

use std::path::Path;

use crate::{RunCx, Target};
use mira_proxy::{EndpointAddress, TrialProxy};

/// A loopback proxy URL and a temporary API key, valid for one trial.
///
/// Pass both to any client for the target's provider. Mira then derives the trial's trajectory, usage and cost from the
/// client's calls, and can record and replay them.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The base URL for the provider's official client. For OpenAI-compatible providers, it ends in `/v1`.
    pub url: String,
    /// The API key for the client. The proxy replaces it with the real key.
    pub key: String,
    proxy: TrialProxy,
}

impl Endpoint {
    /// Replaces the path `directory` with `[workdir]` in recordings.
    ///
    /// Use it for a working directory whose path changes between runs.
    pub fn mask_folder(&self, directory: impl AsRef<Path>) {
        self.proxy.update_masks(|masks| masks.add_directory(directory.as_ref()));
    }
}

impl RunCx {
    /// Returns this trial's proxy endpoint for the target's provider.
    ///
    /// # Panics
    ///
    /// Panics if the process cannot listen on 127.0.0.1.
    pub fn endpoint(&self) -> Endpoint {
        self.endpoint_for(&self.target)
    }

    /// Like [`endpoint`](Self::endpoint), but for `target`. Use it if an agent or scorer calls a second provider.
    pub fn endpoint_for(&self, target: &Target) -> Endpoint {
        let EndpointAddress { url, key } = self.scope.proxy.open_endpoint(target);
        Endpoint { url, key, proxy: self.scope.proxy.clone() }
    }
}
