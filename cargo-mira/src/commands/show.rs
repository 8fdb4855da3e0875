//! `cargo mira show`: prints the details of one case of a saved run.

use mira::store::CaseLookup;
use mira::{Exit, report};
use mira_protocol::text::sanitize_line;

use crate::error::{CommandError, Result};
use crate::output;
use crate::project::Project;
use crate::saved_runs::{self, LATEST, RunSearchScope};

const MAX_LISTED_KEYS: usize = 10;

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct ShowArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// A case key, or a substring that matches only one key; append `#i` to select trial i
    case: String,
}

#[derive(Debug, thiserror::Error)]
enum ShowError {
    #[error("several cases in {path} match `{case}`; name one, such as:{}", format_keys(keys))]
    Ambiguous { path: String, case: String, keys: Vec<String> },
    #[error("no case in {path} matches `{case}`; did you mean:{}", format_keys(keys))]
    Misspelled { path: String, case: String, keys: Vec<String> },
    #[error("no case in {path} matches `{case}`; `cargo mira report {run}` lists them")]
    NotFound { path: String, case: String, run: String },
}

impl CommandError for ShowError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::Ambiguous { .. }) { Exit::Usage } else { Exit::NothingSelected }
    }
}

/// Prints the case. The exit code is 0 regardless of the case's verdict.
pub fn run(ShowArgs { run, case }: ShowArgs) -> Result<Exit> {
    let project = Project::find(None)?;
    let directory = saved_runs::find_run(&project, &run, RunSearchScope::ResultsAndTests)?;
    let path = saved_runs::format_path(&project, directory.path());
    match directory.find_case(&case)? {
        CaseLookup::Found(run) => {
            output::write_to_stream(anstream::stdout(), |out| report::render_case(&run, out)).map(|()| Exit::Success)
        }
        CaseLookup::Ambiguous(keys) => Err(ShowError::Ambiguous { path, case, keys }.into()),
        CaseLookup::NotFound(keys) if keys.is_empty() => Err(ShowError::NotFound { path, case, run }.into()),
        CaseLookup::NotFound(keys) => Err(ShowError::Misspelled { path, case, keys }.into()),
    }
}

fn format_keys(keys: &[String]) -> String {
    keys.iter().take(MAX_LISTED_KEYS).map(|key| format!("\n  {}", sanitize_line(key))).collect()
}
