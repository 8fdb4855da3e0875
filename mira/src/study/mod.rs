//! Studies: programs that contain evals and run them at a host's request.

pub(crate) mod catalog;
mod connection;
mod server;
pub(crate) mod trial;
pub(crate) mod workers;

use std::io;

use crate::{Eval, Registration};
use mira_system::process::get_program_name;

const DEFAULT_PAGE_SIZE: usize = 2_000;

tokio::task_local! {
    /// The id of the host's request that the current trial answers.
    pub(crate) static HOST_REQUEST_ID: u64;
}

/// Builds an eval. Called after stdout is redirected, so that the function's output cannot corrupt the protocol.
type EvalFactory = Box<dyn FnOnce() -> Eval + Send>;

/// A set of evals that a program serves to a host over stdin and stdout.
///
/// ```no_run
/// fn main() -> std::io::Result<()> {
///     mira::Study::registered().serve_blocking()
/// }
/// ```
#[must_use = "a study does nothing until it is served"]
pub struct Study {
    name: String,
    pub(crate) version: Option<String>,
    /// Called with a request's id before it is cancelled. If it returns `false`, the host gets no response.
    pub(crate) confirm_cancel: Option<fn(u64) -> bool>,
    page_size: usize,
    factories: Vec<EvalFactory>,
}

impl Study {
    /// Creates an empty study named after the current executable.
    pub fn new() -> Self {
        let name = std::env::current_exe().map_or_else(|_| "study".to_owned(), |program| get_program_name(&program));
        Self { name, version: None, confirm_cancel: None, page_size: DEFAULT_PAGE_SIZE, factories: Vec::new() }
    }

    /// Creates a study that contains every eval registered with `#[eval]`.
    pub fn registered() -> Self {
        Registration::all().into_iter().fold(Self::new(), |study, function| study.eval_with(|| function.load()))
    }

    /// Adds an eval.
    pub fn eval(self, eval: Eval) -> Self {
        self.eval_with(|| eval)
    }

    /// Adds an eval lazily. `make` is called when the host first requests the evals.
    pub fn eval_with(mut self, make: impl FnOnce() -> Eval + Send + 'static) -> Self {
        self.factories.push(Box::new(make));
        self
    }

    /// Adds several evals.
    pub fn evals(self, evals: impl IntoIterator<Item = Eval>) -> Self {
        evals.into_iter().fold(self, Self::eval)
    }

    /// Sets the study name that is stored in saved runs.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the maximum number of samples per eval in one listing message. The default is 2,000.
    pub fn page_size(mut self, page_size: usize) -> Self {
        self.page_size = page_size.max(1);
        self
    }

    /// Serves the host's requests until stdin is closed. Once it starts, the program's stdout is redirected to stderr.
    pub async fn serve(self) -> io::Result<()> {
        workers::get_runtime().spawn_blocking(|| self.serve_blocking()).await?
    }

    /// Like [`serve`](Self::serve), but blocks the current thread. Use it in a synchronous `main`.
    pub fn serve_blocking(self) -> io::Result<()> {
        #[cfg(feature = "models")]
        crate::run_mcp_wrapper_if_requested();
        let (input, output) = mira_system::process::take_stdio()?;
        server::serve(self, input, output)
    }
}

impl Default for Study {
    fn default() -> Self {
        Self::new()
    }
}
