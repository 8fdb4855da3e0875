//! Fixture study for the end-to-end tests. Its arguments are the paths of the eval functions or modules to serve.

mod conformance;
mod extremes;
mod hazards;
mod launched;
mod models;
mod orders;
mod providers;
mod reports;
mod sandboxes;
mod saved;
mod scoring;
mod sidecar;
mod spend;
mod statistics;
mod verdicts;

mod exported;
mod programs;

use mira::{Registration, Study};

fn main() -> std::io::Result<()> {
    let selected_paths: Vec<_> = std::env::args().skip(1).map(|path| path + "::").collect();
    let is_selected =
        |function: &&Registration| selected_paths.iter().any(|path| (function.path() + "::").starts_with(path));
    let functions = Registration::all().into_iter().filter(is_selected);
    let page_size = std::env::var("PAGE_SIZE").map_or(2_000, |size| size.parse().expect("PAGE_SIZE is a number"));
    functions
        .fold(Study::new().page_size(page_size), |study, function| study.eval_with(|| function.load()))
        .serve_blocking()
}

/// Returns the environment variable `name`, or an empty string if it is unset. Tests configure fixtures this way.
fn get_env_var(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}
