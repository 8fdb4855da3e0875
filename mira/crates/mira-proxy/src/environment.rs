//! The environment variables that route a child process's model calls through the proxy.

use std::path::Path;

use crate::route::{AZURE, Route};
use crate::trial::TrialProxy;

impl TrialProxy {
    /// Returns the environment variables that route a child process's calls to the proxy and hide the real API key.
    /// A value of `None` unsets the variable.
    pub fn build_child_environment(&self, work_directory: &Path) -> Vec<(String, Option<String>)> {
        // Mask the path even without an endpoint: a judge's request may contain it.
        self.update_masks(|masks| masks.add_directory(work_directory));
        let mut variables = [self.build_endpoint_environment(), self.build_service_environment()].concat();
        // Bypass HTTP proxies, because one on another machine cannot reach the loopback endpoint.
        let no_proxy = ["no_proxy", "NO_PROXY"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|hosts| !hosts.is_empty()));
        if !variables.is_empty() && no_proxy.as_deref() != Some("*") {
            let no_proxy = no_proxy.into_iter().chain(["127.0.0.1".to_owned()]).collect::<Vec<_>>().join(",");
            variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), Some(no_proxy.clone()))));
        }
        variables
    }

    fn build_endpoint_environment(&self) -> Vec<(String, Option<String>)> {
        let target = &self.session.config.target;
        if target.base_url.is_none() && matches!(target.provider.as_str(), "sim" | "cli") {
            return Vec::new();
        }
        let route = Route::new(target);
        // Without an API key for the proxy to add, the program must be using its own login.
        if !self.session.lock_state().recorder.is_replaying_models() && !route.is_configured() {
            return Vec::new();
        }
        let endpoint = self.open_endpoint(target);
        let root_url = endpoint.url.strip_suffix(route.provider.url_suffix).unwrap_or(&endpoint.url);
        let mut variables = Vec::new();
        for provider in [route.provider].into_iter().chain(route.is_azure().then_some(&AZURE)) {
            variables.push((provider.url_var.to_owned(), Some(format!("{root_url}{}", provider.url_suffix))));
            let key_vars = provider.key_vars.iter().enumerate();
            variables
                .extend(key_vars.map(|(index, name)| (name.to_string(), (index == 0).then(|| endpoint.key.clone()))));
        }
        variables.extend(route.key_var.map(|name| (name, Some(endpoint.key.clone()))));
        variables
    }
}
