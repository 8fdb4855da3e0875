//! `mira sidecar`: the child process through which a Python or TypeScript study uses Mira's Rust code.

use mira::protocol::Mode;
use mira::{Exit, Launch};
use mira_protocol::secrets::provider_keys::format_unset_placeholder;

use crate::error::{CommandError, Result};

/// The key variables without which the official clients cannot even be constructed.
const CLIENT_KEY_VARIABLES: [&str; 3] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"];

#[derive(Debug, clap::Args)]
pub struct SidecarArgs {
    /// Convert the chat messages on stdin to a trajectory, and exit
    #[arg(long)]
    convert_messages: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct SidecarError(std::io::Error);

impl CommandError for SidecarError {
    fn exit_code(&self) -> Exit {
        Exit::Broken
    }
}

pub fn run(args: SidecarArgs) -> Result<Exit> {
    let served =
        if args.convert_messages { mira::sidecar::convert_messages() } else { mira::sidecar::serve_sdk_study() };
    served.map_err(SidecarError)?;
    Ok(Exit::Success)
}

/// Returns `launch` with the variables that an SDK needs to start the sidecar in `mode`. Cargo's studies get none.
pub fn add_sdk_variables(mut launch: Launch, mode: Mode) -> Launch {
    if !is_cargo_study(&launch) {
        let program = std::env::current_exe().ok().map(|program| ("MIRA_PROGRAM".into(), program.into()));
        let recording = mode.is_recording().then(|| ("MIRA_RECORDING".into(), "1".into()));
        launch.env.splice(0..0, program.into_iter().chain(recording));
    }
    if mode == Mode::Replay { fill_unset_client_keys(launch) } else { launch }
}

/// Returns `launch` with a placeholder for each client key that it lacks, so that an agent that creates its client on
/// import also starts on a machine without keys. Only for a study that will call no provider.
pub fn fill_unset_client_keys(mut launch: Launch) -> Launch {
    if !is_cargo_study(&launch) {
        let existing_keys = launch.build_key_placeholders();
        let is_unset = |name: &&&str| {
            !existing_keys.contains_key(**name) && std::env::var_os(name).is_none_or(|key| key.is_empty())
        };
        let unset_names = CLIENT_KEY_VARIABLES.iter().filter(is_unset);
        launch.env.splice(0..0, unset_names.map(|name| (name.into(), format_unset_placeholder(name).into())));
    }
    launch
}

fn is_cargo_study(launch: &Launch) -> bool {
    launch.env.iter().any(|(name, _)| name == "CARGO_MANIFEST_DIR")
}
