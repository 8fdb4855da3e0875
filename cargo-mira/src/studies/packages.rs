//! Manifest queries: which packages Cargo would select, and which test targets have a custom harness.

use std::fs;

use cargo_metadata::{Dependency, Metadata, Package, Target};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::StudyArgs;
use crate::config::{TomlFile, format_suggestion};
use crate::error::{CommandError, Result};
use crate::install::HARNESS;

#[derive(Debug, thiserror::Error)]
#[error("the workspace has no package `{spec}`; {hint}")]
struct PackageNotFoundError {
    spec: String,
    hint: String,
}

impl CommandError for PackageNotFoundError {}

/// Returns the packages that `cargo test` would select with `args`.
pub fn select_packages<'m>(metadata: &'m Metadata, args: &StudyArgs) -> Result<Vec<&'m Package>> {
    let mut members = metadata.workspace_packages();
    if let Some(unknown) = args.package.iter().find(|spec| !members.iter().any(|member| matches_spec(member, spec))) {
        let hint = format_suggestion(unknown, members.iter().map(|member| member.name.as_str()));
        return Err(PackageNotFoundError { spec: unknown.clone(), hint }.into());
    }
    let matches_any = |specs: &[String], package: &Package| specs.iter().any(|spec| matches_spec(package, spec));
    if args.workspace {
        members.retain(|member| !matches_any(&args.exclude, member));
    } else if args.package.is_empty() {
        members = metadata.workspace_default_packages();
    } else {
        members.retain(|member| matches_any(&args.package, member));
    }
    members.sort_by_key(|member| &member.name);
    Ok(members)
}

/// Returns whether `package` matches `spec`: a name, a glob, `name@version` or a package id.
fn matches_spec(package: &Package, spec: &str) -> bool {
    let (name, version) = spec.split_once('@').unwrap_or((spec, ""));
    spec == package.id.repr
        || (WildMatch::new(name).matches(&package.name) && package.version.to_string().starts_with(version))
}

/// Returns the dependency of `package` on the package `name`, even if it is renamed.
pub fn find_dependency<'p>(package: &'p Package, name: &str) -> Option<&'p Dependency> {
    package.dependencies.iter().find(|dependency| dependency.name == name)
}

/// Returns the crate name under which `package` imports `mira_harness`.
pub fn get_harness_crate_name(package: &Package) -> String {
    let rename = find_dependency(package, HARNESS.name).and_then(|dependency| dependency.rename.as_deref());
    rename.unwrap_or(HARNESS.name).replace('-', "_")
}

/// Returns whether the root source file of `target` has a line that calls `mira_harness::main!`.
pub fn calls_harness(package: &Package, target: &Target) -> bool {
    let call = format!("{}::main!", get_harness_crate_name(package));
    let source = fs::read_to_string(&target.src_path).unwrap_or_default();
    source.lines().any(|line| line.trim_start().trim_start_matches("::").starts_with(&call))
}

/// Returns the names of the test targets with `harness = false`, which `cargo metadata` does not report.
pub fn list_custom_harness_tests(package: &Package) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Manifest {
        #[serde(default)]
        test: Vec<Test>,
    }

    #[derive(Deserialize)]
    struct Test {
        name: String,
        harness: Option<bool>,
    }

    let manifest: Manifest = TomlFile::read(package.manifest_path.as_std_path())?.parse()?;
    Ok(manifest.test.into_iter().filter(|test| test.harness == Some(false)).map(|test| test.name).collect())
}
