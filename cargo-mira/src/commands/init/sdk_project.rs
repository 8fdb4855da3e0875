//! `mira init --python` and `--typescript`: adds a study, its test file and its launcher to a project.

use std::fs;
use std::path::{Path, PathBuf};

use mira::Exit;
use mira_protocol::command_name::get_command_name;
use mira_protocol::text::sanitize_text;
use toml_edit::{DocumentMut, Item, Table, value};

use super::files::write_files;
use crate::config::{Config, StudyProgram, TomlFile, parse_document};
use crate::error::{CommandError, Result};
use crate::project::Project;

/// The files and commands of one language.
pub struct ProjectTemplate {
    launcher: &'static str,
    study: FileTemplate,
    test: FileTemplate,
    test_command: &'static str,
}

struct FileTemplate {
    path: &'static str,
    text: &'static str,
    /// Text that identifies an existing file as having the same purpose, so that it is kept.
    marker: &'static str,
}

pub const PYTHON: ProjectTemplate = ProjectTemplate {
    launcher: "python",
    study: FileTemplate { path: "study.py", text: include_str!("study.py.in"), marker: ".serve(" },
    test: FileTemplate { path: "tests/test_evals.py", text: include_str!("test_evals.py.in"), marker: "mira.testing" },
    test_command: "pytest",
};

/// `.mts` files are ES modules whatever the `type` in `package.json`.
pub const TYPESCRIPT: ProjectTemplate = ProjectTemplate {
    launcher: "typescript",
    study: FileTemplate { path: "study.mts", text: include_str!("study.mts.in"), marker: ".serve(" },
    test: FileTemplate {
        path: "tests/evals.test.mts",
        text: include_str!("evals.test.mts.in"),
        marker: "mira-eval/testing",
    },
    test_command: "node --test",
};

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("{} already exists and has another purpose; rename it, and run `init` again", .0.display())]
    FileExists(PathBuf),
    #[error("mira.toml already has a launcher `{0}` for another study; rename it, and run `init` again")]
    LauncherExists(&'static str),
}

impl CommandError for SetupError {}

/// Sets up the current directory. All changes are validated before any file is written.
pub fn set_up_project(project: &Project, template: ProjectTemplate) -> Result<Exit> {
    let (root, mut files, mut added) = (project.current_dir(), Vec::new(), Vec::new());
    for (file, description) in [(&template.study, "a first eval"), (&template.test, "its tests")] {
        let path = root.join(file.path);
        if !path.exists() {
            files.push((path, file.text.to_owned()));
            added.push(format!("{description}, in {}", file.path));
        } else if !fs::read_to_string(&path).is_ok_and(|text| text.contains(file.marker)) {
            return Err(SetupError::FileExists(path).into());
        }
    }

    let config_path = root.join(Config::FILE_NAME);
    let config = if config_path.exists() { Config::read(&config_path)? } else { Config::default() };
    // In a Cargo package, a default launcher would replace the Rust evals.
    let can_be_default = config.default_launcher.is_none() && !root.join("Cargo.toml").exists();
    let mut is_default = config.default_launcher.as_deref() == Some(template.launcher);
    match config.launchers.get(template.launcher) {
        Some(launcher) if launcher.program == Some(StudyProgram::File(template.study.path.into())) => {}
        Some(_) => return Err(SetupError::LauncherExists(template.launcher).into()),
        None => {
            is_default |= can_be_default;
            files.push((config_path.clone(), add_launcher(&config_path, &template, can_be_default)?));
            added.push(format!("the launcher `{}`, in {}", template.launcher, Config::FILE_NAME));
        }
    }
    write_files(files)?;

    let summary = match added.as_slice() {
        [] => "The project is set up already.".to_owned(),
        added => format!("Set up the project. Added:\n    {}", added.join("\n    ")),
    };
    let flag = if is_default { String::new() } else { format!(" --launcher {}", template.launcher) };
    let next =
        format!("Run the evals with either of:\n    {}\n    {}{flag}", template.test_command, get_command_name());
    anstream::println!("{}", sanitize_text(&format!("{summary}\n\n{next}")));
    Ok(Exit::Success)
}

/// Returns the text of the configuration at `path`, which need not exist, with the launcher of `template` added.
fn add_launcher(path: &Path, template: &ProjectTemplate, is_default: bool) -> Result<String> {
    let mut document = if path.exists() { parse_document(&TomlFile::read(path)?)? } else { DocumentMut::new() };
    if is_default {
        document["default_launcher"] = value(template.launcher);
    }
    let mut implicit_table = Table::new();
    implicit_table.set_implicit(true);
    let launchers = document.entry("launchers").or_insert(Item::Table(implicit_table));
    let launcher = Item::Table(Table::from_iter([("study", template.study.path)]));
    if let Some(launchers) = launchers.as_table_like_mut() {
        launchers.insert(template.launcher, launcher);
    }
    Ok(document.to_string())
}
