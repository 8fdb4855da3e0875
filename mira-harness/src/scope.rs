//! Determines the minimum to load for the selected tests. This matters because nextest starts a process per test.

use std::ffi::OsString;

use mira::rules::Plan;
use mira::{Eval, Registration, Study};

use crate::args::Args;
use crate::names::{CANNOT_RUN, escape_name_part};

/// Metadata key for the dataset indices of the listed samples, set when an eval lists only a subset.
const POSITIONS_KEY: &str = "mira.positions";

/// Eval function paths and full test names to load. If empty, everything is loaded.
#[derive(Clone, Debug, Default)]
pub struct LoadScope(Vec<String>);

impl LoadScope {
    /// Narrows the scope only for function paths and exact test names. Any other filter could match a case key,
    /// which is known only after its eval is built.
    pub fn from_filters(args: &Args) -> Self {
        let functions: Vec<_> = Registration::all().into_iter().map(Registration::path).collect();
        // An eval may be unable to run because another eval has the same name, so that test needs all evals loaded.
        let names_case = |filter: &str, function: &str| {
            strip_function_prefix(filter, function).is_some_and(|rest| rest != CANNOT_RUN)
        };
        let is_narrow = |filter: &String| {
            functions.iter().any(|function| function == filter || (args.exact && names_case(filter, function)))
        };
        if args.filters.iter().all(is_narrow) { Self(args.filters.clone()) } else { Self::default() }
    }

    pub fn from_args(args: impl Iterator<Item = OsString>) -> Self {
        Self(args.filter_map(|arg| arg.into_string().ok()).collect())
    }

    pub fn to_args(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn build_study(&self) -> Study {
        self.create_loaders().fold(Study::new(), Study::eval_with)
    }

    /// Returns a closure that builds each eval in scope.
    pub fn create_loaders(&self) -> impl Iterator<Item = impl FnOnce() -> Eval + Send + 'static> {
        Registration::all().into_iter().filter_map(|function| {
            let path = function.path();
            let load_all = self.0.is_empty() || self.0.contains(&path);
            let cases: Vec<_> =
                self.0.iter().filter_map(|name| strip_function_prefix(name, &path)).map(str::to_owned).collect();
            (load_all || !cases.is_empty())
                .then_some(move || if load_all { function.load() } else { filter_samples(function.load(), &cases) })
        })
    }
}

/// Returns the part of the test `name` after `function::`.
pub fn strip_function_prefix<'a>(name: &'a str, function: &str) -> Option<&'a str> {
    name.strip_prefix(function)?.strip_prefix("::")
}

/// Keeps every sample that could match a name in `cases`, so duplicates get the same `~N` as in the full dataset.
fn filter_samples(mut eval: Eval, cases: &[String]) -> Eval {
    let samples = &mut eval.dataset.samples;
    let is_named = |id: &str| cases.iter().any(|case| case.strip_prefix(id).is_some_and(|rest| rest.starts_with('@')));
    let positions: Vec<_> =
        (0..samples.len()).filter(|&position| is_named(&escape_name_part(&samples[position].id))).collect();
    // A gate's test name has no sample id, and a gate needs all samples.
    if !positions.is_empty() && !is_named("") {
        *samples = positions.iter().map(|&position| samples[position].clone()).collect();
        eval.metadata.insert(POSITIONS_KEY.to_owned(), positions.into());
    }
    eval
}

/// Removes and returns each eval's dataset indices of its listed samples. The list is empty if all are listed.
pub fn take_positions(plan: &mut Plan) -> Vec<Vec<usize>> {
    let positions = plan.evals.iter_mut().map(|eval| eval.info.metadata.remove(POSITIONS_KEY));
    positions
        .map(|positions| positions.and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default())
        .collect()
}
