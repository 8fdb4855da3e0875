//! `cargo mira init`: adds the dependencies, the test target and an example eval to a package.

mod files;
mod manifest;
mod sdk_project;
mod skill;

use std::fs;
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Edition, Metadata, Package, Target};
use mira::Exit;
use mira_protocol::text::sanitize_text;
use toml_edit::InlineTable;

use self::manifest::ManifestEditor;
use crate::error::{CommandError, Result};
use crate::install::{CORE, DependencySource, HARNESS, Library};
use crate::project::{Project, find_manifest};
use crate::saved_runs;
use crate::studies::{StudyArgs, packages};

const TEMPLATE: &str = include_str!("evals.rs.in");
/// The name of the test target, and of the package created in a virtual workspace.
const DEFAULT_NAME: &str = "evals";

#[derive(Debug, thiserror::Error)]
enum InitError {
    #[error(
        "there is no Cargo.toml in this directory or above it; create a package first, with `cargo init --lib`, or pass --python or --typescript"
    )]
    NoManifest,
    #[error("`{0}` matches several packages; name one")]
    AmbiguousPackage(String),
    #[error("evals are async, which edition 2015 does not support; set `edition` in {manifest}")]
    Edition2015 { manifest: String },
    #[error(
        "{manifest} depends on `{dependency}`, whose library is also called `mira`; remove or rename that dependency first"
    )]
    LibraryConflict { manifest: String, dependency: String },
    #[error("the workspace has no root package, and {manifest} already exists; choose a package with `-p NAME`")]
    MemberExists { manifest: String },
    #[error("the tests `evals` and `mira_evals` both exist; rename one of them")]
    TestsExist,
}

impl CommandError for InitError {}

/// The flags of `init`.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct InitArgs {
    /// The package to set up [default: the current one; in a virtual workspace, a new one called `evals`]
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,

    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,

    /// Depend on Mira's libraries in this checkout [default: the source that cargo-mira was installed from]
    #[arg(long, value_name = "CHECKOUT", conflicts_with = "git")]
    path: Option<PathBuf>,

    /// Depend on Mira's libraries in this git repository [default: the source that cargo-mira was installed from]
    #[arg(long, value_name = "URL")]
    git: Option<String>,

    /// Set up a Python project, with a study and a pytest file; needs no Cargo.toml
    #[arg(long, conflicts_with_all = ["package", "manifest_path", "path", "git", "skill", "typescript"])]
    python: bool,

    /// Set up a TypeScript project, with a study and a `node --test` file; needs no Cargo.toml
    #[arg(long, conflicts_with_all = ["package", "manifest_path", "path", "git", "skill"])]
    typescript: bool,

    /// Only install the skill for coding agents, as .claude/skills/mira/SKILL.md
    #[arg(long, conflicts_with_all = ["package", "path", "git"])]
    skill: bool,
}

/// Runs `init`. All changes are validated before any file is written.
pub fn run(args: InitArgs) -> Result<Exit> {
    let project = Project::find(args.manifest_path.as_deref())?;
    if args.skill {
        return skill::install_skill(&project);
    }
    if args.python || args.typescript {
        return sdk_project::set_up_project(
            &project,
            if args.python { sdk_project::PYTHON } else { sdk_project::TYPESCRIPT },
        );
    }
    let current = find_manifest(project.current_dir(), args.manifest_path.as_deref())?.ok_or(InitError::NoManifest)?;
    let metadata = project.metadata(&current)?;
    let mut workspace = ManifestEditor::read(metadata.workspace_root.join("Cargo.toml").as_std_path())?;
    let package = select_package(&args, &metadata)?;
    let manifest = match package {
        Some(package) => ManifestEditor::read(package.manifest_path.as_std_path())?,
        None => create_member_manifest(&metadata)?,
    };

    let mut setup = PackageSetup { package, manifest, files: Vec::new(), added: Vec::new() };
    setup.add_dependencies(&args, &metadata, &workspace)?;
    let test = setup.add_test(&project)?;
    let PackageSetup { manifest, mut files, mut added, .. } = setup;
    let name = package.map_or(DEFAULT_NAME, |package| package.name.as_str());
    if !added.is_empty() {
        files.push((manifest.path().to_owned(), manifest.to_text()));
    }
    if package.is_none() {
        workspace.add_member(DEFAULT_NAME);
        files.push((workspace.path().to_owned(), workspace.to_text()));
        added.insert(0, format!("the package itself, in {DEFAULT_NAME}/ (`-p NAME` sets up an existing one instead)"));
    }
    files::write_files(files)?;

    let is_default = package.is_none_or(|package| metadata.workspace_default_members.contains(&package.id));
    let flag = if is_default { String::new() } else { format!(" -p {name}") };
    let summary = match added.as_slice() {
        [] => format!("`{name}` is set up already."),
        added => format!("Set up `{name}`. Added:\n    {}", added.join("\n    ")),
    };
    let next = format!("Run the evals with either of:\n    cargo test{flag} --test {test}\n    cargo mira{flag}");
    anstream::println!("{}", sanitize_text(&format!("{summary}\n\n{next}")));
    Ok(Exit::Success)
}

/// Returns the package to set up, or `None` if a virtual workspace has no suitable member and needs a new one.
fn select_package<'m>(args: &InitArgs, metadata: &'m Metadata) -> Result<Option<&'m Package>> {
    let flags = StudyArgs { package: Vec::from_iter(args.package.clone()), ..StudyArgs::default() };
    let members = metadata.workspace_packages();
    let package = match (&packages::select_packages(metadata, &flags)?[..], &args.package) {
        (&[only], _) => Some(only),
        (_, Some(spec)) => return Err(InitError::AmbiguousPackage(spec.clone()).into()),
        (_, None) => metadata
            .root_package()
            .or_else(|| {
                members.iter().copied().find(|member| packages::find_dependency(member, HARNESS.name).is_some())
            })
            .or_else(|| members.iter().copied().find(|member| member.name.as_str() == DEFAULT_NAME)),
    };
    let Some(package) = package else { return Ok(None) };
    let manifest = package.manifest_path.to_string();
    if package.edition == Edition::E2015 {
        return Err(InitError::Edition2015 { manifest }.into());
    }
    let mut dependencies = package.dependencies.iter().filter(|dependency| dependency.rename.is_none());
    if let Some(conflict) = dependencies.find(|dependency| matches!(dependency.name.as_str(), "mira" | "mira-eval")) {
        return Err(InitError::LibraryConflict { manifest, dependency: conflict.name.clone() }.into());
    }
    Ok(Some(package))
}

fn create_member_manifest(metadata: &Metadata) -> Result<ManifestEditor> {
    let path = metadata.workspace_root.join(DEFAULT_NAME).join("Cargo.toml");
    if path.exists() {
        return Err(InitError::MemberExists { manifest: path.to_string() }.into());
    }
    let newest = metadata.packages.iter().map(|package| package.edition).max().unwrap_or(Edition::E2024);
    ManifestEditor::new_package(path.as_std_path(), DEFAULT_NAME, newest.max(Edition::E2021).as_str())
}

/// The pending changes to one package. `package` is `None` if it has yet to be created.
struct PackageSetup<'m> {
    package: Option<&'m Package>,
    manifest: ManifestEditor,
    files: Vec<(PathBuf, String)>,
    added: Vec<String>,
}

impl PackageSetup<'_> {
    fn add_dependencies(&mut self, args: &InitArgs, metadata: &Metadata, workspace: &ManifestEditor) -> Result<()> {
        for library in [CORE, HARNESS] {
            let mut existing = self.package.into_iter().flat_map(|package| &package.dependencies);
            if existing
                .any(|found| found.name == library.name && !found.optional && found.kind != DependencyKind::Build)
            {
                continue;
            }
            let requirement = if workspace.get_workspace_dependency(library.name).is_some()
                && args.path.is_none()
                && args.git.is_none()
            {
                InlineTable::from_iter([("workspace", true)]).into()
            } else {
                self.resolve_source(args, metadata, workspace)?.to_requirement(library)?
            };
            self.added.push(format!("the dev-dependency {} = {requirement}", library.name));
            self.manifest.add_dev_dependency(library.name, requirement)?;
        }
        Ok(())
    }

    fn resolve_source(
        &self,
        args: &InitArgs,
        metadata: &Metadata,
        workspace: &ManifestEditor,
    ) -> Result<DependencySource> {
        // Reuse the existing source: a harness cannot see evals registered with a different copy of the library.
        let find_existing_source = |library: Library| {
            let mut members = self.package.into_iter().chain(&metadata.packages);
            let used = members
                .find_map(|member| DependencySource::from_dependency(packages::find_dependency(member, library.name)?));
            used.or_else(|| {
                DependencySource::from_requirement(workspace.get_workspace_dependency(library.name)?, workspace.dir())
            })
        };
        let source = match (&args.path, &args.git) {
            (Some(path), _) => DependencySource::from_checkout(path)?,
            (None, Some(url)) => DependencySource::Git { url: url.clone(), reference: None },
            (None, None) => find_existing_source(CORE)
                .or_else(|| find_existing_source(HARNESS))
                .map_or_else(DependencySource::from_installation, Ok)?,
        };
        let is_relative_argument = args.path.as_deref().is_some_and(Path::is_relative);
        Ok(match source {
            DependencySource::Path(root) if is_relative_argument || root.starts_with(&metadata.workspace_root) => {
                DependencySource::Path(pathdiff::diff_paths(&root, self.manifest.dir()).unwrap_or(root))
            }
            other => other,
        })
    }

    /// Adds the test target and the example eval if they are missing. Returns the name of the test target.
    fn add_test(&mut self, project: &Project) -> Result<String> {
        let dir = self.manifest.dir().to_owned();
        let targets = self.package.into_iter().flat_map(|package| &package.targets);
        let tests: Vec<_> = targets.filter(|target| target.is_test()).collect();
        let has_evals = |test: &Target| self.package.is_some_and(|package| packages::calls_harness(package, test));
        let is_blank = |path: &Path| !path.exists() || fs::read(path).is_ok_and(|text| text.trim_ascii().is_empty());

        let (name, path) = match tests.iter().find(|test| has_evals(test)) {
            Some(test) => (test.name.clone(), test.src_path.clone().into()),
            // Never reuse an existing tests/evals.rs: `harness = false` would silently disable its tests.
            None => [DEFAULT_NAME, "mira_evals"]
                .into_iter()
                .map(|name| match tests.iter().find(|test| test.name == name) {
                    Some(test) => (name.to_owned(), test.src_path.clone().into()),
                    None => (name.to_owned(), dir.join("tests").join(name).with_extension("rs")),
                })
                .find(|(_, path): &(_, PathBuf)| is_blank(path))
                .ok_or(InitError::TestsExist)?,
        };
        let relative =
            path.strip_prefix(&dir).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        if !self
            .package
            .map(packages::list_custom_harness_tests)
            .transpose()?
            .is_some_and(|custom| custom.contains(&name))
        {
            self.manifest.set_custom_harness(&name, &relative)?;
            self.added.push(format!("the test target `{name}`, with `harness = false`"));
        }
        if is_blank(&path) {
            let harness = self.package.map_or("mira_harness".to_owned(), packages::get_harness_crate_name);
            self.added.push(format!("a first eval, in {}", saved_runs::format_path(project, &path)));
            self.files.push((path, TEMPLATE.replace("mira_harness", &harness)));
        }
        Ok(name)
    }
}
