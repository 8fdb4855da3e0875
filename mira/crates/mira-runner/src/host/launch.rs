//! A reusable command for starting a study.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mira_protocol::secrets::mask_command_line;
use mira_protocol::secrets::provider_keys::KeyCorrections;

/// A command that starts a study.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The study's display name, such as `package/test`. It also qualifies eval names that several studies define.
    pub name: String,
    /// The executable.
    pub program: OsString,
    /// The command-line arguments.
    pub args: Vec<OsString>,
    /// Environment variables set in addition to the host's own.
    pub env: Vec<(OsString, OsString)>,
    /// The working directory; `None` inherits the host's.
    pub dir: Option<PathBuf>,
    /// Whether to replace the keys of paid providers with placeholders. A replay always does.
    pub withhold_keys: bool,
    /// The exceptions that an earlier process of this study reported.
    #[doc(hidden)]
    pub key_corrections: KeyCorrections,
}

impl Launch {
    /// Creates a command for `program` and `args`, named after its command line.
    pub fn new(program: impl Into<OsString>, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let (program, args): (OsString, Vec<OsString>) = (program.into(), args.into_iter().map(Into::into).collect());
        let words: Vec<_> = [&program].into_iter().chain(&args).map(|word| word.to_string_lossy()).collect();
        Self { name: mask_command_line(&words.join(" ")), program, args, ..Self::default() }
    }

    /// Reads the variables that the study may load from `.env` files, so that the host can mask and withhold them.
    pub(super) fn read_dotenv_variables(&self) -> Vec<(OsString, OsString)> {
        let dir = std::path::absolute(self.dir.as_deref().unwrap_or(Path::new("."))).unwrap_or_default();
        // Skip non-regular files: a password manager may provide a FIFO that only the study should read.
        let files = dir.ancestors().map(|dir| dir.join(".env")).filter(|file| file.is_file());
        let mut variables = Vec::new();
        for text in files.flat_map(std::fs::read_to_string) {
            let lines = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
            variables.extend(lines.flatten().map(|(name, value)| (name.into(), value.into())));
        }
        variables
    }

    /// Disables insta's diff output for a test target, unless `INSTA_OUTPUT` is set. The score already has the diff.
    #[doc(hidden)]
    pub fn with_quiet_insta(mut self) -> Self {
        const INSTA_OUTPUT_VARIABLE: &str = "INSTA_OUTPUT";
        if std::env::var_os(INSTA_OUTPUT_VARIABLE).is_none() {
            self.env.insert(0, (INSTA_OUTPUT_VARIABLE.into(), "none".into()));
        }
        self
    }
}
