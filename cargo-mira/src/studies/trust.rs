//! Decides whether a command that is stored in a run may be started.
//!
//! A run may be a download, so its `meta.json` is untrusted. The commands that the user starts are remembered in the
//! user's state directory, where no run or checkout can add to them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use mira_protocol::secrets::{is_masked, to_json};
use mira_protocol::text::quote_shell_word;
use serde::Serialize;
use xxhash_rust::xxh64::xxh64;

use super::StudyArgs;
use crate::error::{CommandError, Result};
use crate::project::Project;

#[derive(Debug, thiserror::Error)]
enum TrustError {
    #[error(
        "the run stores a study that you have not started in this project, and that the project does not declare; \
         if you trust it, {0}"
    )]
    UnknownStudy(String),
    #[error("the run's study command contains a secret, which was not saved; restore the secret and {0}")]
    MaskedCommand(String),
    #[error(
        "the run sets {0} for its study, and you have not used that value in this project; \
         if you trust the value in the run's meta.json, set it in your environment"
    )]
    UnknownVariable(String),
}

impl CommandError for TrustError {}

/// Remembers `args` if they are the user's own. Returns an error if they are stored, unknown and undeclared.
pub(super) fn authorize_studies(args: &StudyArgs, project: &Project) -> Result<()> {
    if !args.is_stored {
        if let Ok(saved) = args.to_saved(project) {
            remember(project, &(&saved.dir, list_flags(&saved)));
        }
        return Ok(());
    }
    let saved = args.to_saved(project)?;
    let flags = list_flags(&saved);
    if flags.iter().any(|(_, value)| is_masked(value)) {
        return Err(TrustError::MaskedCommand(format_remedy(&saved, &flags)).into());
    }
    if is_remembered(project, &(&saved.dir, &flags)) || is_declared(&saved, project)? {
        return Ok(());
    }
    Err(TrustError::UnknownStudy(format_remedy(&saved, &flags)).into())
}

/// Like [`authorize_studies`] for a treatment's variables, since one such as `NODE_OPTIONS` can also run code.
pub fn authorize_variables(env: &BTreeMap<String, String>, is_stored: bool, project: &Project) -> Result<()> {
    for variable @ (name, value) in env.iter().filter(|(_, value)| !is_masked(value)) {
        if !is_stored {
            remember(project, &variable);
        } else if !is_remembered(project, &variable) && !std::env::var(name).is_ok_and(|own| own == *value) {
            return Err(TrustError::UnknownVariable(name.clone()).into());
        }
    }
    Ok(())
}

/// Returns the flags that determine which code runs.
fn list_flags(args: &StudyArgs) -> Vec<(&'static str, String)> {
    let to_text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
    let flags = [
        ("--study", to_text(&args.study)),
        ("--study-script", to_text(&args.study_script)),
        ("--study-bin", args.study_bin.clone()),
        ("--study-example", args.study_example.clone()),
        ("--study-cmd", args.study_cmd.clone()),
        ("--study-python", args.study_python.clone()),
        ("--study-uv", args.study_uv.clone()),
        ("--launcher", args.launcher.clone()),
        ("--manifest-path", to_text(&args.manifest_path)),
    ];
    flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).chain(args.tasks.list_flags()).collect()
}

fn format_remedy(args: &StudyArgs, flags: &[(&str, String)]) -> String {
    let mut words: Vec<_> = flags.iter().map(|(flag, value)| format!("{flag} {}", quote_shell_word(value))).collect();
    if args.get_program().is_none() && args.launcher.is_none() && args.tasks.directory.is_none() {
        words.push("--test '*'".to_owned());
    }
    let directory = args.dir.as_deref().filter(|dir| *dir != Path::new("."));
    let directory = directory.map(|dir| format!(" (it ran in {})", dir.display())).unwrap_or_default();
    format!("pass {}{directory}", words.join(" "))
}

/// Returns whether `args` select only a launcher of `mira.toml` or targets of the project's workspace.
fn is_declared(args: &StudyArgs, project: &Project) -> Result<bool> {
    if args.tasks.directory.is_some() {
        return Ok(false);
    }
    let root = project.root()?;
    let dir = root.join(args.dir.as_deref().unwrap_or(Path::new(".")));
    let is_root = is_same_file(&dir, root);
    let program = args.get_program();
    if program.as_ref().is_some_and(|program| !program.is_cargo_target()) {
        return Ok(is_root && project.config.launchers.values().any(|launcher| launcher.program == program));
    }
    // The directory matters too, because Cargo reads its configuration, such as a runner, from there.
    let is_member = |manifest: PathBuf| project.list_manifests().iter().any(|own| is_same_file(own, &manifest));
    let is_own_directory =
        is_root || (program.is_none() && args.launcher.is_some()) || is_member(dir.join("Cargo.toml"));
    Ok(is_own_directory && args.manifest_path.as_ref().is_none_or(|manifest| is_member(dir.join(manifest))))
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    dunce::canonicalize(first).is_ok_and(|first| dunce::canonicalize(second).is_ok_and(|second| first == second))
}

/// Returns the path and content of the file that records `entry` for this project.
fn build_record(project: &Project, entry: &impl Serialize) -> Option<(PathBuf, String)> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state_directory = configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let root = dunce::canonicalize(project.root().ok()?).ok()?;
    let content = to_json(&(root.to_string_lossy(), entry));
    Some((state_directory.join(format!("mira/commands-1/{:016x}", xxh64(content.as_bytes(), 0))), content))
}

fn is_remembered(project: &Project, entry: &impl Serialize) -> bool {
    build_record(project, entry).is_some_and(|(path, content)| fs::read_to_string(path).is_ok_and(|old| old == content))
}

/// Records `entry`. If that fails, the user only has to pass the flag again.
fn remember(project: &Project, entry: &impl Serialize) {
    if let Some((path, content)) = build_record(project, entry).filter(|_| !is_remembered(project, entry))
        && let Err(error) = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content))
    {
        tracing::warn!(path = %path.display(), %error, "cannot remember the study command");
    }
}
