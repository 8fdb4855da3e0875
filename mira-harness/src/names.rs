//! Builds test names that are single-line, masked, length-limited and unique for any sample id.

use std::borrow::Cow;
use std::collections::HashSet;

use mira::{Params, params_suffix};
use mira_protocol::text::{sanitize_line, truncate_text};

/// nextest passes a test name as a command-line argument, whose length the operating system limits.
const MAX_PART_LENGTH: usize = 1_000;

/// Test name suffix for an eval that cannot run. It cannot collide with a case's name, which always contains `@`.
pub const CANNOT_RUN: &str = "cannot-run";

/// Escapes and truncates an id or label for use in a test name.
pub fn escape_name_part(part: &str) -> Cow<'_, str> {
    if part.len() <= MAX_PART_LENGTH {
        sanitize_line(part)
    } else {
        sanitize_line(&truncate_text(part, MAX_PART_LENGTH)).into_owned().into()
    }
}

/// Formats the target and parameters that follow the sample id in a case's test name.
pub fn format_name_suffix(target: &str, params: &Params) -> String {
    ["@", &escape_name_part(target), &escape_name_part(&params_suffix(params))].concat()
}

/// The test names allocated so far. nextest would silently merge duplicates.
#[derive(Default)]
pub struct TestNameAllocator(HashSet<String>);

impl TestNameAllocator {
    /// Returns `function::sample` followed by `suffix`, with `~2`, `~3` and so on appended if that name is taken.
    pub fn allocate_unique_name(&mut self, function: &str, sample: &str, suffix: &str) -> String {
        let mut name = [function, "::", &escape_name_part(sample), suffix].concat();
        let (length, mut number) = (name.len(), 1);
        while !self.0.insert(name.clone()) {
            number += 1;
            name.replace_range(length.., &format!("~{number}"));
        }
        name
    }
}
