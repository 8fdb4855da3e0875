//! The services that an eval declares.

/// A service that the subject reaches through the proxy.
#[derive(Clone, Debug)]
pub struct Service {
    /// The name, which identifies the service in recordings.
    pub name: String,
    /// The destination of live calls.
    pub backend: ServiceBackend,
}

/// The destination of a service's live calls.
#[derive(Clone, Debug)]
pub enum ServiceBackend {
    /// An HTTP API or MCP server at this base URL.
    Http(String),
    /// An MCP server that this program and its arguments start, and that uses the stdio transport.
    Stdio(Vec<String>),
}

impl Service {
    /// Returns the prefix of the service's environment variables, such as `MIRA_SERVICE_ORDER_API`.
    pub fn get_variable_prefix(&self) -> String {
        let name = self.name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("MIRA_SERVICE_{name}")
    }
}
