//! The flags that select and build studies.

use std::path::{Path, PathBuf};

use mira::store::StudySelection;
use mira_protocol::secrets::mask_command_line;

use super::TaskArgs;
use crate::config::StudyProgram;
use crate::error::Result;
use crate::project::Project;

const STUDIES_HEADING: &str = "Which studies";
const BUILD_HEADING: &str = "Building";

/// Which studies to run, and how to build them.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
#[command(group(clap::ArgGroup::new("task_study").arg("tasks").conflicts_with_all(["study_program", "package", "workspace", "test", "launcher"])))]
pub struct StudyArgs {
    /// Only this package's evals; may be a glob, and may be repeated
    #[arg(short, long, value_name = "SPEC", help_heading = STUDIES_HEADING)]
    pub package: Vec<String>,

    /// The evals of every package in the workspace
    #[arg(long, conflicts_with = "study_program", help_heading = STUDIES_HEADING)]
    pub workspace: bool,

    /// Exclude this package from --workspace
    #[arg(long, value_name = "SPEC", requires = "workspace", help_heading = STUDIES_HEADING)]
    pub exclude: Vec<String>,

    /// Only this test target; may be a glob, and may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "study_program", help_heading = STUDIES_HEADING)]
    pub test: Vec<String>,

    /// A single-file study: .rs, .py, .mjs, .js or .ts
    #[arg(long, value_name = "FILE", group = "study_program", help_heading = STUDIES_HEADING)]
    pub study: Option<PathBuf>,

    /// A command that serves a study, split with shell quoting rules
    #[arg(long, value_name = "COMMAND", group = "study_program", help_heading = STUDIES_HEADING)]
    pub study_cmd: Option<String>,

    /// A binary of the workspace that serves a study
    #[arg(long, value_name = "NAME", group = "study_program", help_heading = STUDIES_HEADING)]
    pub study_bin: Option<String>,

    /// An example of the workspace that serves a study
    #[arg(long, value_name = "NAME", group = "study_program", help_heading = STUDIES_HEADING)]
    pub study_example: Option<String>,

    /// A single-file Rust study, regardless of its extension
    #[arg(long, value_name = "FILE", group = "study_program", help_heading = STUDIES_HEADING)]
    pub study_script: Option<PathBuf>,

    /// A script, with any arguments, for `python3`
    #[arg(long, value_name = "SCRIPT", group = "study_program", allow_hyphen_values = true, help_heading = STUDIES_HEADING)]
    pub study_python: Option<String>,

    /// A script, with any arguments, for `uv run`
    #[arg(long, value_name = "SCRIPT", group = "study_program", allow_hyphen_values = true, help_heading = STUDIES_HEADING)]
    pub study_uv: Option<String>,

    /// A launcher defined in mira.toml
    #[arg(long, value_name = "NAME", help_heading = STUDIES_HEADING)]
    pub launcher: Option<String>,

    #[command(flatten)]
    pub tasks: TaskArgs,

    /// Features to enable, separated by spaces or commas
    #[arg(short = 'F', long, help_heading = BUILD_HEADING)]
    pub features: Vec<String>,

    /// Enable all features
    #[arg(long, help_heading = BUILD_HEADING)]
    pub all_features: bool,

    /// Do not enable the `default` feature
    #[arg(long, help_heading = BUILD_HEADING)]
    pub no_default_features: bool,

    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile", help_heading = BUILD_HEADING)]
    pub release: bool,

    /// Build with this profile
    #[arg(long, value_name = "NAME", help_heading = BUILD_HEADING)]
    pub profile: Option<String>,

    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH", help_heading = BUILD_HEADING)]
    pub manifest_path: Option<PathBuf>,

    /// Fail if Cargo.lock would change
    #[arg(long, help_heading = BUILD_HEADING)]
    pub locked: bool,

    /// Build without network access
    #[arg(long, help_heading = BUILD_HEADING)]
    pub offline: bool,

    /// In saved flags, the working directory of the original command, relative to the project root.
    #[arg(skip)]
    pub dir: Option<PathBuf>,

    /// Whether the selection was read from a saved run, which may have come from someone else.
    #[arg(skip)]
    pub is_stored: bool,
}

impl StudyArgs {
    /// Returns whether no flag selects a study. Build flags are ignored.
    pub fn is_unset(&self) -> bool {
        self.tasks.directory.is_none()
            && self.get_program().is_none()
            && self.launcher.is_none()
            && self.package.is_empty()
            && !self.selects_tests()
    }

    /// Returns the flags in a portable form, which selects the same studies from any directory of any checkout.
    pub fn to_saved(&self, project: &Project) -> Result<Self> {
        if self.dir.is_some() {
            return Ok(self.clone());
        }
        let (root, current) = (project.root()?, project.current_dir());
        let dir = current.strip_prefix(root).unwrap_or(Path::new(""));
        let base = root.join(dir);
        let to_portable_path = |given: &Option<PathBuf>| {
            let given = given.as_ref()?;
            let absolute_path = dunce::canonicalize(current.join(given)).unwrap_or_else(|_| current.join(given));
            let is_portable = given.is_relative() || absolute_path.starts_with(root);
            Some(pathdiff::diff_paths(&absolute_path, &base).filter(|_| is_portable).unwrap_or(absolute_path))
        };
        Ok(Self {
            study: to_portable_path(&self.study),
            tasks: self.tasks.with_directory(to_portable_path(&self.tasks.directory)),
            study_script: to_portable_path(&self.study_script),
            manifest_path: to_portable_path(&self.manifest_path),
            study_cmd: self.study_cmd.as_deref().map(mask_command_line),
            study_python: self.study_python.as_deref().map(mask_command_line),
            study_uv: self.study_uv.as_deref().map(mask_command_line),
            launcher: self.resolve_launcher_name(project).map(str::to_owned),
            dir: Some(Path::new(".").join(dir).components().collect()),
            ..self.clone()
        })
    }

    /// Returns the `saved` study selection, unless `self` selects studies. The build flags of `self` always apply.
    pub fn merge_over(&self, saved: Self) -> Self {
        if !self.is_unset() {
            return self.clone();
        }
        let profile = if self.release || self.profile.is_some() { self } else { &saved };
        Self {
            features: [saved.features.as_slice(), &self.features].concat(),
            all_features: self.all_features || saved.all_features,
            no_default_features: self.no_default_features || saved.no_default_features,
            release: profile.release,
            profile: profile.profile.clone(),
            locked: self.locked,
            offline: self.offline,
            is_stored: true,
            ..saved
        }
    }

    /// Returns the program specified by a `--study*` flag.
    pub(super) fn get_program(&self) -> Option<StudyProgram> {
        let flags = [
            self.study.clone().map(StudyProgram::File),
            self.study_script.clone().map(StudyProgram::Script),
            self.study_bin.clone().map(StudyProgram::Bin),
            self.study_example.clone().map(StudyProgram::Example),
            self.study_cmd.clone().map(StudyProgram::Command),
            self.study_python.clone().map(StudyProgram::Python),
            self.study_uv.clone().map(StudyProgram::Uv),
        ];
        flags.into_iter().flatten().next()
    }

    /// Returns `--launcher`, or the default launcher if no flag conflicts with it. Saved flags are already resolved.
    pub(super) fn resolve_launcher_name<'a>(&'a self, project: &'a Project) -> Option<&'a str> {
        let config = &project.config;
        let default = config.default_launcher.as_deref().filter(|name| {
            let program = config.launchers.get(*name).and_then(|launcher| launcher.program.as_ref());
            let accepts_package = self.package.is_empty() || program.is_some_and(StudyProgram::is_cargo_target);
            self.dir.is_none()
                && self.tasks.directory.is_none()
                && self.get_program().is_none()
                && !self.selects_tests()
                && accepts_package
        });
        self.launcher.as_deref().or(default)
    }

    pub(super) fn selects_tests(&self) -> bool {
        self.workspace || !self.test.is_empty()
    }
}

/// Builds a `$to` from the fields of `$from` that are both flags and saved, and default values for the others.
macro_rules! convert_saved_fields {
    ($from:ident => $to:ident { $($rest:tt)* }) => {
        convert_saved_fields!(
            $from => $to { $($rest)* }: package workspace exclude test study study_cmd study_bin study_example
            study_script study_python study_uv launcher features all_features no_default_features release profile
            manifest_path dir
        )
    };
    ($from:ident => $to:ident { $($rest:tt)* }: $($field:ident)*) => {
        $to { $($field: $from.$field,)* $($rest)* }
    };
}

impl From<StudyArgs> for StudySelection {
    fn from(flags: StudyArgs) -> Self {
        convert_saved_fields!(flags => StudySelection { tasks: flags.tasks.into() })
    }
}

impl From<StudySelection> for StudyArgs {
    fn from(saved: StudySelection) -> Self {
        convert_saved_fields!(saved => StudyArgs { tasks: saved.tasks.into(), ..StudyArgs::default() })
    }
}
