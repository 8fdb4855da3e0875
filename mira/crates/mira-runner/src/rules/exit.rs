//! Process exit codes.

use serde::{Deserialize, Serialize};

/// The exit status of a command. If several apply, the greatest variant in declaration order is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// 0: nothing failed, or every gate passed.
    #[default]
    Success,
    /// 5: too few results to reach a verdict.
    Inconclusive,
    /// 1: a case or a gate failed.
    Failed,
    /// 4: the selection is empty.
    NothingSelected,
    /// 2: an invalid flag, configuration, dataset or run name.
    Usage,
    /// 3: a study did not build or start, or the run could not be saved.
    Broken,
    /// 130: Ctrl-C or SIGTERM.
    Interrupted,
}

impl Exit {
    /// Returns the process exit code.
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Broken => 3,
            Self::NothingSelected => 4,
            Self::Inconclusive => 5,
            Self::Interrupted => 130,
        }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}
