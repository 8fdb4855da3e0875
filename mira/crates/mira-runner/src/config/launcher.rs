//! `[launchers.NAME]`: a named configuration for starting a study.

use std::path::PathBuf;

use serde::Deserialize;

/// A study that is not a test target, as specified by a launcher or a `--study*` flag.
#[derive(Clone, Debug, PartialEq)]
pub enum StudyProgram {
    /// A file whose extension determines how it is run.
    File(PathBuf),
    /// A single-file Rust study.
    Script(PathBuf),
    /// A binary target of a Cargo package.
    Bin(String),
    /// An example target of a Cargo package.
    Example(String),
    /// A command line.
    Command(String),
    /// The arguments for `python3`.
    Python(String),
    /// The arguments for `uv run`.
    Uv(String),
}

impl StudyProgram {
    /// Returns whether the program is a target of a Cargo package.
    pub fn is_cargo_target(&self) -> bool {
        matches!(self, Self::Bin(_) | Self::Example(_))
    }
}

/// A `[launchers.NAME]` table. Paths are relative to `mira.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Launcher {
    /// If `None`, the launcher selects test targets.
    pub program: Option<StudyProgram>,
    /// The Cargo package.
    pub package: Option<String>,
    /// The manifest of the Cargo workspace.
    pub manifest_path: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as `{ bin = \"evals\" }`")]
struct Table {
    study: Option<PathBuf>,
    script: Option<PathBuf>,
    bin: Option<String>,
    example: Option<String>,
    cmd: Option<String>,
    python3: Option<String>,
    uv: Option<String>,
    package: Option<String>,
    manifest_path: Option<PathBuf>,
}

impl TryFrom<Table> for Launcher {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let modes = [
            ("study", table.study.map(StudyProgram::File)),
            ("script", table.script.map(StudyProgram::Script)),
            ("bin", table.bin.map(StudyProgram::Bin)),
            ("example", table.example.map(StudyProgram::Example)),
            ("cmd", table.cmd.map(StudyProgram::Command)),
            ("python3", table.python3.map(StudyProgram::Python)),
            ("uv", table.uv.map(StudyProgram::Uv)),
        ];
        let keys = modes.each_ref().map(|(key, _)| *key).join("`, `");
        let mut specified = modes.into_iter().filter_map(|(key, program)| Some((key, program?)));
        let has_package = table.package.is_some() || table.manifest_path.is_some();
        let program = match (specified.next(), specified.next()) {
            (Some((first, _)), Some((second, _))) => {
                return Err(format!("this launcher has both `{first}` and `{second}`; keep one"));
            }
            (Some((key, program)), None) if has_package && !program.is_cargo_target() => {
                return Err(format!("`{key}` is not built from a package; remove `package` and `manifest_path`"));
            }
            (None, _) if !has_package => {
                return Err(format!("this launcher starts nothing; give it one of `{keys}` or `package`"));
            }
            (mode, _) => mode.map(|(_, program)| program),
        };
        Ok(Self { program, package: table.package, manifest_path: table.manifest_path })
    }
}
