//! Reports which sandboxes work on this machine. One that does not is an error only for the evals that use it.

use mira::Sandbox;
use mira_system::sandbox::{Engine, SandboxError, check_port_forwarding, check_sandbox};

use super::diagnostics::Diagnostics;

pub fn check_sandboxes(diagnostics: &Diagnostics) {
    let check_engine = || -> Result<_, SandboxError> {
        check_sandbox(&Sandbox::Container(String::new()).into())?;
        Ok(format!("the container sandbox uses {}", Engine::find()?))
    };
    for outcome in [
        check_sandbox(&Sandbox::Local.into()).map(|()| "the local sandbox starts".to_owned()),
        check_engine(),
        check_port_forwarding().map(|()| "socat is installed, so sandboxes can reach the model endpoint".to_owned()),
    ] {
        match outcome {
            Ok(message) => diagnostics.report_ok(message),
            Err(error) => diagnostics.report_note(error),
        }
    }
}
