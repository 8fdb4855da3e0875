//! The API for recording tools: closures, HTTP services and MCP servers.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{EvalBuilder, RunCx};
use mira_proxy::tools::{LiveToolCall, ToolCallStart, stdio_wrapper};
use mira_proxy::{Service, ServiceBackend};

/// The reason why a recorded tool returned no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The tool was not run, such as when a replay has no matching call. The trial reports this even if the subject
    /// ignores it.
    #[error("{0}")]
    NotRun(String),
    /// The arguments or the result cannot be converted to or from JSON.
    #[error("the arguments or the result of the tool {name:?} cannot be converted to or from JSON: {source}")]
    Json {
        /// The tool's name.
        name: String,
        /// The conversion error.
        source: serde_json::Error,
    },
}

impl EvalBuilder {
    /// Adds the HTTP API or MCP server at the base `url`, so that its calls are recorded and replayed.
    ///
    /// The subject must use [`RunCx::service_url`], or the variable `MIRA_SERVICE_<NAME>_URL`, in place of `url`. A
    /// replay does not contact `url`, which may then be empty.
    pub fn add_service(self, name: impl Into<String>, url: impl Into<String>) -> Self {
        self.push_service(Service { name: name.into(), backend: ServiceBackend::Http(url.into()) })
    }

    /// Adds the stdio MCP server that `command`, a program and its arguments, starts.
    ///
    /// The subject must start [`RunCx::service_command`], or the shell command in `MIRA_SERVICE_<NAME>_COMMAND`, in
    /// place of `command`, or connect to [`RunCx::service_url`] over HTTP. A replay does not start the server.
    pub fn add_stdio_service(
        self,
        name: impl Into<String>,
        command: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let backend = ServiceBackend::Stdio(command.into_iter().map(Into::into).collect());
        self.push_service(Service { name: name.into(), backend })
    }

    fn push_service(mut self, service: Service) -> Self {
        let prefix = service.get_variable_prefix();
        if service.name.is_empty() || self.0.services.iter().any(|other| other.get_variable_prefix() == prefix) {
            self.0.load_error =
                Some(format!("the service name {:?} is empty or already used; rename it", service.name));
        }
        self.0.services.push(service);
        self
    }
}

impl RunCx {
    /// Returns this trial's base URL for the service `name`, without a trailing slash.
    ///
    /// # Panics
    ///
    /// Panics if the eval has no service `name`.
    #[track_caller]
    pub fn service_url(&self, name: &str) -> String {
        match self.scope.proxy.open_service(name) {
            Some(url) => url,
            None => panic!("the eval has no service {name:?}; add `.add_service({name:?}, url)` to it"),
        }
    }

    /// Returns the program and arguments to start in place of the stdio MCP server `name`.
    ///
    /// # Panics
    ///
    /// Panics if the eval has no service `name`, or if `main` did not call
    /// [`run_mcp_wrapper_if_requested`](crate::run_mcp_wrapper_if_requested).
    #[track_caller]
    pub fn service_command(&self, name: &str) -> Vec<String> {
        stdio_wrapper::build_command(&self.service_url(name))
            .expect("`main` must call `mira::run_mcp_wrapper_if_requested()` before `cx.service_command` is used")
    }

    /// Calls `run` and records its result as that of the tool `name` with `arguments`. A replay returns the recorded
    /// result, and does not call `run`.
    ///
    /// `arguments` must contain everything that the result depends on. To record failures too, return a `Result`
    /// whose error type is serializable.
    ///
    /// ```
    /// # async fn query_database(_: &str) -> Vec<String> { Vec::new() }
    /// # async fn search(cx: mira::RunCx, query: &str) -> Result<(), mira::ToolError> {
    /// let rows = cx.record_tool("search", query, || query_database(query)).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn record_tool<T: Serialize + DeserializeOwned, F: Future<Output = T>>(
        &self,
        name: &str,
        arguments: impl Serialize,
        run: impl FnOnce() -> F,
    ) -> Result<T, ToolError> {
        let start = self.start_tool_call(name, arguments)?;
        match start {
            ToolCallStart::Replayed(response) => parse_result(name, &response.body),
            ToolCallStart::Live(call) => finish_tool_call(name, call, run().await),
        }
    }

    /// Like [`record_tool`](Self::record_tool), for a closure that is not async.
    pub fn record_blocking_tool<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        arguments: impl Serialize,
        run: impl FnOnce() -> T,
    ) -> Result<T, ToolError> {
        match self.start_tool_call(name, arguments)? {
            ToolCallStart::Replayed(response) => parse_result(name, &response.body),
            ToolCallStart::Live(call) => finish_tool_call(name, call, run()),
        }
    }

    fn start_tool_call(&self, name: &str, arguments: impl Serialize) -> Result<ToolCallStart, ToolError> {
        let arguments = serde_json::to_value(arguments).map_err(|source| build_json_error(name, source))?;
        self.scope.proxy.start_tool_call(name, arguments).map_err(|error| ToolError::NotRun(error.to_string()))
    }
}

/// Records `result`, and returns it as a replay would: after a round trip through JSON.
fn finish_tool_call<T: Serialize + DeserializeOwned>(
    name: &str,
    call: LiveToolCall,
    result: T,
) -> Result<T, ToolError> {
    let json = serde_json::to_string(&result).map_err(|source| build_json_error(name, source))?;
    let result = parse_result(name, json.as_bytes());
    call.finish_with_json(json);
    result
}

fn parse_result<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T, ToolError> {
    serde_json::from_slice(json).map_err(|source| build_json_error(name, source))
}

fn build_json_error(name: &str, source: serde_json::Error) -> ToolError {
    ToolError::Json { name: name.to_owned(), source }
}
