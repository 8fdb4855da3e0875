//! Matches tests against filter and `--skip` arguments.

use mira::Registration;

use crate::args::Args;
use crate::scope::strip_function_prefix;

/// The identifiers of a test: `function::…` as in libtest, and `eval/…` as in reports.
#[derive(Clone, Copy)]
pub struct TestIdentifiers<'a> {
    pub function: &'a str,
    pub name: &'a str,
    pub eval: &'a str,
    pub key: &'a str,
}

pub struct TestFilter<'a> {
    args: &'a Args,
    functions: Vec<String>,
}

impl<'a> TestFilter<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, functions: Registration::all().into_iter().map(Registration::path).collect() }
    }

    /// Returns whether there are no filters or `--skip` arguments, in which case no `TestIdentifiers` are inspected.
    pub fn is_empty(&self) -> bool {
        self.args.filters.is_empty() && self.args.skip.is_empty()
    }

    /// Returns whether a case test or gate test is selected.
    pub fn selects_test(&self, test: TestIdentifiers<'_>) -> bool {
        self.matches_any_filter(test) && !self.skips_test(test)
    }

    /// Returns whether the test of an eval that cannot run is selected. It has no cases, so any filter that
    /// would name one of its cases selects it.
    pub fn selects_unrunnable_eval(&self, test: TestIdentifiers<'_>) -> bool {
        let names_child = |filter: &String| {
            let in_key = filter.strip_prefix(test.eval).is_some_and(|rest| rest.starts_with('/'));
            !self.functions.contains(filter) && (in_key || strip_function_prefix(filter, test.function).is_some())
        };
        (self.matches_any_filter(test) || self.args.filters.iter().any(names_child)) && !self.skips_test(test)
    }

    /// Returns whether a filter selects `case`, of a gated eval, as a separate test.
    pub fn selects_gated_case(&self, case: TestIdentifiers<'_>) -> bool {
        self.args.filters.iter().any(|filter| self.matches_specific_case(filter, case)) && !self.skips_test(case)
    }

    /// Returns whether `--skip` excludes `case` from its gate.
    pub fn skips_case(&self, case: TestIdentifiers<'_>) -> bool {
        self.args.skip.iter().any(|filter| self.matches_specific_case(filter, case))
    }

    fn matches_any_filter(&self, test: TestIdentifiers<'_>) -> bool {
        let is_match = |filter: &String| {
            if self.functions.contains(filter) { filter == test.function } else { self.matches(filter, test) }
        };
        self.args.filters.is_empty() || self.args.filters.iter().any(is_match)
    }

    fn skips_test(&self, test: TestIdentifiers<'_>) -> bool {
        self.args.skip.iter().any(|filter| filter == test.function || self.matches(filter, test))
    }

    fn matches(&self, filter: &str, test: TestIdentifiers<'_>) -> bool {
        [test.name, test.key]
            .iter()
            .any(|identifier| if self.args.exact { *identifier == filter } else { identifier.contains(filter) })
    }

    /// Returns whether `filter` matches `case` and extends past the `::` or `/` that precedes the sample id.
    fn matches_specific_case(&self, filter: &str, case: TestIdentifiers<'_>) -> bool {
        let spans_separator = |identifier: &str, head: &str, separator: &str| {
            let rest = &identifier[head.len() + separator.len()..];
            filter.match_indices(separator).any(|(offset, _)| {
                let after = &filter[offset + separator.len()..];
                !after.is_empty() && rest.starts_with(after) && head.ends_with(&filter[..offset])
            })
        };
        self.matches(filter, case)
            && (spans_separator(case.name, case.function, "::") || spans_separator(case.key, case.eval, "/"))
    }
}
