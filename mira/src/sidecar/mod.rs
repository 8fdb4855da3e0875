//! The sidecar, which gives a Python or TypeScript study every feature of a Rust study.
//!
//! The SDK starts the `mira` program as a child process, and hands it the study's stdin and stdout. The sidecar asks
//! the SDK for the evals' definitions, serves them as an ordinary [`Study`], and calls the SDK back for the subjects,
//! scorers and tools that are written in the SDK's language. API keys therefore stay in the study's process tree.

mod callbacks;
mod connection;
mod definition;
mod subjects;

use std::io::{self, Read};

use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::callbacks::build_callback_scorer;
use self::connection::SdkConnection;
use self::definition::StudyDefinition;
use crate::trajectory::Agent;
use crate::{Study, Trajectory};

/// Connects to the SDK that started this process, and serves its evals until stdin closes.
pub fn serve_sdk_study() -> io::Result<()> {
    let (connection, first_line) = SdkConnection::connect()?;
    let definition: StudyDefinition = mira_protocol::json::from_str(&first_line)?;
    mira_proxy::recording::set_study_directory(definition.recordings_directory);
    let mut study = Study::new().named(definition.name);
    study.version = definition.version;
    study.confirm_cancel = Some(|request_id| SdkConnection::get().confirm_cancel(request_id));
    connection.start_reader();
    definition.evals.into_iter().fold(study, |study, eval| study.eval_with(|| eval.build_eval())).serve_blocking()
}

/// Reads an agent and its chat messages as JSON from stdin, and prints the equivalent trajectory.
pub fn convert_messages() -> io::Result<()> {
    #[derive(Deserialize)]
    struct Conversation {
        agent: Agent,
        messages: Vec<Value>,
    }
    let mut input = String::new();
    io::stdin().read_to_string(&mut input)?;
    let Conversation { agent, messages } = mira_protocol::json::from_str(&input)?;
    let trajectory = Trajectory::from_chat(agent, &messages).map_err(io::Error::other)?;
    Ok(serde_json::to_writer(io::stdout().lock(), &trajectory)?)
}
