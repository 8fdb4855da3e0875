//! `cargo mira init --skill`: installs the skill file that tells coding agents how to write and run evals.

use std::fs;
use std::path::PathBuf;

use mira::Exit;
use mira_protocol::text::sanitize_text;

use crate::error::{CommandError, Result, WriteError};
use crate::project::Project;

const SKILL: &str = include_str!("../../../skill/SKILL.md");

#[derive(Debug, thiserror::Error)]
enum SkillError {
    #[error("{} differs from this version's skill and may contain your edits; remove it to reinstall", .0.display())]
    Modified(PathBuf),
}

impl CommandError for SkillError {}

/// Writes `SKILL.md` under the project root. Requires no Cargo package, since a study may be in any language.
pub(super) fn install_skill(project: &Project) -> Result<Exit> {
    let directory = project.root()?.join(".claude").join("skills").join("mira");
    let path = directory.join("SKILL.md");
    let status = match fs::read(&path) {
        Ok(found) if found == SKILL.as_bytes() => "is up to date",
        Ok(_) => return Err(SkillError::Modified(path).into()),
        Err(_) => {
            let written = fs::create_dir_all(&directory).and_then(|()| fs::write(&path, SKILL));
            written.map_err(|cause| WriteError { path: path.clone(), cause })?;
            "is installed"
        }
    };
    anstream::println!("{}", sanitize_text(&format!("The agent skill {status}, in {}", path.display())));
    Ok(Exit::Success)
}
