//! The default studies: the test targets that use `mira-harness`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package, Target};
use mira::protocol::{STUDY_FLAG, STUDY_MARKER};
use mira::{Exit, Launch};
use wildmatch::WildMatch;

use super::cargo::{BuildOutput, CargoInvoker};
use super::environment::LaunchEnvironment;
use super::features::EnabledFeatures;
use super::packages;
use crate::config::format_suggestion;
use crate::error::{CommandError, Error, Result};
use crate::install::HARNESS;

#[derive(Debug, thiserror::Error)]
enum TestTargetError {
    #[error("there are no evals here: found no Cargo.toml in {} or above it\n\
         To start, run `cargo mira init` in a cargo package, `cargo mira init --python` or `--typescript`, or name a study with `--study FILE`.", .0.display())]
    NoManifest(PathBuf),
    #[error("there are no evals in {packages}: no test target calls `mira_harness::main!()`\n{hint}")]
    NoEvals { packages: String, hint: String },
    #[error("{0}")]
    Disabled(MissingFeatures),
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    AllDisabled(Vec<MissingFeatures>),
    #[error(
        "{file} calls `mira_harness::main!`, but is built with the default test harness, so its evals never run\n\
         Set `harness = false` in {manifest}:\n\n    [[test]]\n    name = \"{name}\"\n    harness = false"
    )]
    DefaultHarness { file: String, manifest: String, name: String },
    #[error("no test target with evals is named `{pattern}`; {hint}")]
    NotFound { pattern: String, hint: String },
    #[error("cargo did not build {package}/{test}; run it alone, with `-p {package} --test {test}`")]
    NotBuilt { package: String, test: String },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
}

impl CommandError for TestTargetError {
    fn exit_code(&self) -> Exit {
        match self {
            Self::NoManifest(_) | Self::NoEvals { .. } | Self::AllDisabled(_) => Exit::NothingSelected,
            Self::NotBuilt { .. } | Self::Unreadable { .. } => Exit::Broken,
            _ => Exit::Usage,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{package}/{test} requires features that are disabled; add `--features {features}`")]
struct MissingFeatures {
    package: String,
    test: String,
    features: String,
}

#[derive(Clone, Copy)]
struct CargoTestTarget<'m> {
    package: &'m Package,
    target: &'m Target,
}

pub fn build_launches(cargo: &CargoInvoker) -> Result<Vec<Launch>> {
    let Some((manifest, metadata)) = cargo.find_workspace()? else {
        return Err(TestTargetError::NoManifest(cargo.dir.to_owned()).into());
    };
    let selected = packages::select_packages(&metadata, cargo.args)?;
    let candidates = find_candidates(&selected, &cargo.args.test)?;
    if candidates.is_empty() {
        return Err(build_no_evals_error(&metadata, &selected));
    }

    // `--test NAME` matches targets of that name in every selected package, including those without evals.
    let same_name_targets: Vec<_> = iter_test_targets(&selected)
        .filter(|test| candidates.iter().any(|candidate| candidate.has_same_name(test)))
        .collect();
    let requires_features = same_name_targets.iter().any(|test| !test.target.required_features.is_empty());
    let features =
        if requires_features { EnabledFeatures::resolve(cargo, &manifest)? } else { EnabledFeatures::default() };
    let is_enabled = |test: &CargoTestTarget| features.has_required_features(test.package, test.target);
    let (enabled, disabled): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_enabled);
    if let Some(named) = disabled.iter().find(|test| cargo.args.test.contains(&test.target.name)) {
        return Err(TestTargetError::Disabled(named.get_missing_features()).into());
    }
    if enabled.is_empty() {
        return Err(
            TestTargetError::AllDisabled(disabled.iter().map(CargoTestTarget::get_missing_features).collect()).into()
        );
    }

    let build = cargo.create_build_command("test", &manifest).arg("--no-run").args(cargo.package_flags());
    // Cargo rejects `--test NAME` if a matching target's required features are disabled; `--tests` skips that target.
    let build = if same_name_targets
        .iter()
        .any(|test| !is_enabled(test) && enabled.iter().any(|candidate| candidate.has_same_name(test)))
    {
        build.tests()
    } else {
        let names: BTreeSet<_> = enabled.iter().map(|test| &test.target.name).collect();
        names.into_iter().fold(build, |build, name| build.test(name))
    };
    let built = cargo.run_build(build)?;

    let environment = LaunchEnvironment::new(cargo, &metadata, &built)?;
    let launches = enabled.iter().filter_map(|test| test.create_launch(&built, &environment).transpose());
    let launches: Vec<_> = launches.collect::<Result<_>>()?;
    if launches.is_empty() {
        return Err(build_no_evals_error(&metadata, &selected));
    }
    Ok(launches)
}

fn iter_test_targets<'m>(packages: &[&'m Package]) -> impl Iterator<Item = CargoTestTarget<'m>> {
    let targets = packages
        .iter()
        .flat_map(|&package| package.targets.iter().map(move |target| CargoTestTarget { package, target }));
    targets.filter(|test| test.target.is_test())
}

/// Returns the test targets that may use `mira-harness`. Only the marker in the built executable confirms it.
fn find_candidates<'m>(selected: &[&'m Package], patterns: &[String]) -> Result<Vec<CargoTestTarget<'m>>> {
    let mut found = Vec::new();
    for &package in selected.iter().filter(|package| packages::find_dependency(package, HARNESS.name).is_some()) {
        let custom = packages::list_custom_harness_tests(package)?;
        for test in iter_test_targets(&[package]) {
            if custom.contains(&test.target.name) {
                found.push(test);
            } else if test.is_selected(patterns) && packages::calls_harness(package, test.target) {
                return Err(TestTargetError::DefaultHarness {
                    file: test.target.src_path.to_string(),
                    manifest: package.manifest_path.to_string(),
                    name: test.target.name.clone(),
                }
                .into());
            }
        }
    }
    let unknown = patterns.iter().find(|pattern| !found.iter().any(|test| test.matches(pattern)));
    if let Some(unknown) = unknown.filter(|_| !found.is_empty()) {
        let names: BTreeSet<_> = found.iter().map(|test| test.target.name.as_str()).collect();
        return Err(
            TestTargetError::NotFound { pattern: unknown.clone(), hint: format_suggestion(unknown, names) }.into()
        );
    }
    found.retain(|test| test.is_selected(patterns));
    Ok(found)
}

impl CargoTestTarget<'_> {
    fn matches(&self, pattern: &str) -> bool {
        WildMatch::new(pattern).matches(&self.target.name)
    }

    fn is_selected(&self, patterns: &[String]) -> bool {
        patterns.is_empty() || patterns.iter().any(|pattern| self.matches(pattern))
    }

    fn has_same_name(&self, other: &Self) -> bool {
        self.target.name == other.target.name
    }

    /// Returns the command that starts this target as a study, or `None` if it uses a different harness.
    fn create_launch(&self, built: &BuildOutput, environment: &LaunchEnvironment) -> Result<Option<Launch>> {
        let Self { package, target } = *self;
        let artifact = built.artifacts.iter().find(|artifact| {
            artifact.package_id == package.id && artifact.target.is_test() && artifact.target.name == target.name
        });
        let executable = artifact.and_then(|artifact| artifact.executable.as_ref()).ok_or_else(|| {
            TestTargetError::NotBuilt { package: package.name.to_string(), test: target.name.clone() }
        })?;
        let to_read_error = |cause| TestTargetError::Unreadable { path: executable.into(), cause };
        if !has_marker(executable.as_std_path()).map_err(to_read_error)? {
            return Ok(None);
        }
        let mut launch = environment.create_launch(package, &target.name, executable.as_std_path());
        launch.args.push(STUDY_FLAG.into());
        launch.dir = package.manifest_path.parent().map(Into::into);
        Ok(Some(launch.with_quiet_insta()))
    }

    fn get_missing_features(&self) -> MissingFeatures {
        MissingFeatures {
            package: self.package.name.to_string(),
            test: self.target.name.clone(),
            features: self.target.required_features.join(","),
        }
    }
}

/// Searches `executable` for `STUDY_MARKER` in chunks, since debug information can make it gigabytes long.
fn has_marker(executable: &Path) -> io::Result<bool> {
    let finder = memchr::memmem::Finder::new(STUDY_MARKER);
    let mut file = File::open(executable)?;
    let mut window = Vec::new();
    while file.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
        if finder.find(&window).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(STUDY_MARKER.len()));
    }
    Ok(false)
}

fn build_no_evals_error(metadata: &Metadata, selected: &[&Package]) -> Error {
    let names =
        |packages: &[&Package]| packages.iter().map(|package| package.name.as_str()).collect::<Vec<_>>().join(", ");
    let mut others = metadata.workspace_packages();
    others.retain(|member| {
        let has_evals = || iter_test_targets(&[member]).any(|test| packages::calls_harness(member, test.target));
        !selected.contains(member) && packages::find_dependency(member, HARNESS.name).is_some() && has_evals()
    });
    let hint = match others.first() {
        Some(first) => format!("There are evals in {}: add `-p {}` or `--workspace`.", names(&others), first.name),
        None => {
            "To start, run `cargo mira init`, or name a study with `--study FILE` or `--study-bin NAME`.".to_owned()
        }
    };
    let package_names = if selected.is_empty() { "the selected packages".to_owned() } else { names(selected) };
    TestTargetError::NoEvals { packages: package_names, hint }.into()
}
