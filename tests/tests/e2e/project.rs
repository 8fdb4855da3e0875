//! Temporary cargo packages that depend on this checkout.
//!
//! They share one target directory, so that Mira and its dependencies are built once. Cargo distinguishes packages in
//! it only by name, so every package in every test needs a unique name.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use crate::support::{CommandOutput, TestDirectory, get_repository_root};

/// A [`TestDirectory`] in which cargo runs offline, with this repository's `Cargo.lock`.
pub struct CargoProject(TestDirectory);

impl CargoProject {
    /// Creates a directory without a manifest.
    pub fn empty() -> Self {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects");
        let mut directory = TestDirectory::new();
        directory.env("CARGO_TARGET_DIR", target.display()).env("CARGO_BUILD_BUILD_DIR", target.display());
        directory.env("CARGO_PROFILE_DEV_DEBUG", 0).env("CARGO_INCREMENTAL", 0);
        directory.env("CARGO_NET_OFFLINE", true).env("CARGO_TERM_COLOR", "never");
        directory.write("Cargo.lock", std::fs::read(get_repository_root().join("Cargo.lock")).unwrap());
        Self(directory)
    }

    /// Creates a package whose `tests/evals.rs` contains `evals`.
    pub fn with_package(name: &str, evals: &str) -> Self {
        let project = Self::empty();
        project.add_package(".", name, evals);
        project
    }

    /// Creates a virtual workspace of the directories in `members`. Populate them with [`Self::add_package`].
    pub fn with_workspace(members: &[&str]) -> Self {
        let project = Self::empty();
        project.write("Cargo.toml", format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n"));
        project
    }

    /// Adds a package in `dir` whose `tests/evals.rs` contains `evals`. Its manifest ends inside that `[[test]]` table.
    pub fn add_package(&self, dir: &str, name: &str, evals: &str) {
        let (package, dependencies) = (build_package_table(name, "2024"), build_dependency_lines());
        let test = "[[test]]\nname = \"evals\"\nharness = false\n";
        self.write(format!("{dir}/Cargo.toml"), format!("{package}\n[dev-dependencies]\n{dependencies}\n{test}"));
        self.write(format!("{dir}/tests/evals.rs"), evals);
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    pub fn run_cargo(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from_command(self.build_command(env!("CARGO")).args(args))
    }
}

impl Deref for CargoProject {
    type Target = TestDirectory;

    fn deref(&self) -> &TestDirectory {
        &self.0
    }
}

impl DerefMut for CargoProject {
    fn deref_mut(&mut self) -> &mut TestDirectory {
        &mut self.0
    }
}

pub fn build_package_table(name: &str, edition: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"{edition}\"\n")
}

/// Returns the manifest lines that declare `mira-core` and `mira-harness` as path dependencies.
pub fn build_dependency_lines() -> String {
    let (core, harness) = (get_repository_root().join("mira"), get_repository_root().join("mira-harness"));
    format!("mira-core = {{ path = {core:?} }}\nmira-harness = {{ path = {harness:?} }}\n")
}

/// Returns the source of an eval with one sample, `hi`, which passes if the Rust expression `response` contains "42".
pub fn build_eval_source(name: &str, response: &str) -> String {
    format!(
        r#"
#[mira::eval]
fn {name}() -> mira::Eval {{
    mira::Eval::new("{name}")
        .sample("hi", "What is six times seven?")
        .subject(mira::subject_fn(|_, _| async {{ mira::Transcript::response({response}) }}))
        .scorer(mira::scorer::contains("42"))
        .build()
}}
"#
    )
}

/// Returns a complete `tests/evals.rs` that contains the eval from [`build_eval_source`].
pub fn build_evals_file(name: &str, response: &str) -> String {
    build_eval_source(name, response) + "\nmira_harness::main!();\n"
}
