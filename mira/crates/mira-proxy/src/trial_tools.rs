//! The part of a trial's proxy that records tools and services.

use serde_json::Value;

use crate::error::ProxyError;
use crate::recording::RecordedRequest;
use crate::service_config::ServiceBackend;
use crate::tools::{ServiceLease, ToolCallStart, start_call, stdio_wrapper};
use crate::trial::TrialProxy;
use mira_protocol::sync::lock;
use mira_protocol::text::quote_shell_word;

impl TrialProxy {
    /// Starts a call of the closure tool `name` with `arguments`.
    pub fn start_tool_call(&self, name: &str, arguments: Value) -> Result<ToolCallStart, ProxyError> {
        start_call(&self.session, RecordedRequest::from_tool_call(name, arguments))
    }

    /// Returns the loopback URL of the eval's service `name`, or `None` if there is no such service.
    pub fn open_service(&self, name: &str) -> Option<String> {
        let service = self.session.config.services.iter().find(|service| service.name == name)?;
        let mut leases = lock(&self.service_leases);
        let index = leases.iter().position(|lease| lease.name == name).unwrap_or_else(|| {
            let lease = ServiceLease::open(&self.session, service, crate::server::get_port());
            self.update_masks(|masks| masks.add_literal(&lease.url, &format!("URL of {name}")));
            leases.push(lease);
            leases.len() - 1
        });
        Some(leases[index].url.clone())
    }

    /// Returns `text` with masked values, UUIDs and today's date replaced by placeholders, for a snapshot.
    pub fn mask_varying_values(&self, text: &str) -> String {
        self.session.lock_state().recorder.mask_varying_values(text)
    }

    /// Returns each service's URL variable, and the shell command variable of each stdio server.
    pub(crate) fn build_service_environment(&self) -> Vec<(String, Option<String>)> {
        let mut variables = Vec::new();
        for service in self.session.config.services.iter() {
            let (prefix, url) = (service.get_variable_prefix(), self.open_service(&service.name).unwrap_or_default());
            if let (ServiceBackend::Stdio(_), Some(command)) = (&service.backend, stdio_wrapper::build_command(&url)) {
                let words: Vec<_> = command.iter().map(|word| quote_shell_word(word)).collect();
                variables.push((format!("{prefix}_COMMAND"), Some(words.join(" "))));
            }
            variables.push((format!("{prefix}_URL"), Some(url)));
        }
        variables
    }
}
