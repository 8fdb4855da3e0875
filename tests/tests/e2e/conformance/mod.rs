//! Conformance suite for Rust, Python and TypeScript studies that define the same evals.

/// Generates one test per language for each listed function, which takes a [`Language`].
macro_rules! in_each_language {
    ($($(#[$needs:meta])? $check:ident),* $(,)?) => {$(
        mod $check {
            #[test]
            $(#[$needs])?
            fn rust() {
                super::$check(super::Language::Rust);
            }

            sdk_tests!($check);
        }
    )*};
}

/// Like `in_each_language!`, but omits Rust.
macro_rules! in_each_sdk {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            sdk_tests!($check);
        }
    )*};
}

macro_rules! sdk_tests {
    ($check:ident) => {
        #[test]
        #[ignore = "needs Python"]
        fn python() {
            super::$check(super::Language::Python);
        }

        #[test]
        #[ignore = "needs Node and the built SDK"]
        fn typescript() {
            super::$check(super::Language::TypeScript);
        }
    };
}

mod datasets;
mod hosted;
mod methods;
mod scorers;
mod session;
mod sidecar;

use crate::support::{STUDY_BINARY, TestDirectory, get_repository_root};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    Rust,
    Python,
    /// Python with `async def` subjects.
    AsyncPython,
    TypeScript,
}

impl Language {
    /// Returns the command line that serves the space-separated `evals`.
    fn build_command_line(self, evals: &str) -> Vec<String> {
        let file = |name| get_repository_root().join("sdks/conformance").join(name).display().to_string();
        let (start, module) = match self {
            Self::Rust => (vec![STUDY_BINARY.to_owned()], "conformance::"),
            Self::Python => (vec!["python3".to_owned(), file("study.py")], ""),
            Self::AsyncPython => (vec!["python3".to_owned(), file("study.py"), "--async".to_owned()], ""),
            Self::TypeScript => (vec!["node".to_owned(), file("study.mjs")], ""),
        };
        start.into_iter().chain(evals.split(' ').map(|eval| format!("{module}{eval}"))).collect()
    }
}

/// Creates a test directory that passes `input` to the evals in the `CONFORMANCE` variable.
fn create_test_directory(input: &str) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.env("CONFORMANCE", input).env("PYTHONPATH", get_repository_root().join("sdks/python/src").display());
    directory
}
