//! `cargo mira completions`: prints a shell completion script for `mira`.

use clap::CommandFactory;
use clap_complete::Shell;
use mira::Exit;

use crate::cli::Cli;
use crate::error::Result;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct CompletionsArgs {
    shell: Shell,
}

pub fn run(CompletionsArgs { shell }: CompletionsArgs) -> Result<Exit> {
    // Generate into a buffer, because `clap_complete` panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mira", &mut script);
    output::write_to_stream(std::io::stdout(), |out| out.write_all(&script))?;
    Ok(Exit::Success)
}
