//! Resolves the features that a build enables, to check the `required-features` of targets.
//!
//! One package can enable another's features, so this queries Cargo's resolver through `cargo tree`.

use std::collections::HashSet;
use std::path::Path;

use cargo_metadata::{Package, Target};

use super::cargo::CargoInvoker;
use crate::error::Result;

/// The enabled features of the selected packages and their direct dependencies, as `package/feature`.
#[derive(Default)]
pub struct EnabledFeatures(HashSet<String>);

impl EnabledFeatures {
    pub fn resolve(cargo: &CargoInvoker, manifest: &Path) -> Result<Self> {
        let mut tree = escargot::Cargo::new()
            .args(["tree", "--depth=1", "--prefix=none", "--no-dedupe", "--color=never", "--format={f}|{p}"])
            .args(cargo.package_flags())
            .args(cargo.resolution_flags())
            .args(cargo.quiet.then_some("--quiet"))
            .arg("--manifest-path")
            .arg(manifest)
            .into_command();
        let mut enabled = HashSet::new();
        for (features, package) in cargo.capture_stdout(&mut tree)?.lines().filter_map(|line| line.split_once('|')) {
            let name = package.split(' ').next().unwrap_or_default();
            enabled.extend(features.split(',').map(|feature| format!("{name}/{feature}")));
        }
        Ok(Self(enabled))
    }

    /// Returns whether every feature that `target` requires is enabled.
    pub fn has_required_features(&self, package: &Package, target: &Target) -> bool {
        target.required_features.iter().all(|required| {
            let (owner, feature) = required.split_once('/').unwrap_or((&package.name, required));
            let renamed = package.dependencies.iter().find(|dependency| dependency.rename.as_deref() == Some(owner));
            let owner = renamed.map_or(owner, |dependency| &dependency.name);
            self.0.contains(&format!("{owner}/{feature}"))
        })
    }
}
