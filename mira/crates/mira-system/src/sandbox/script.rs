//! The shell script that is PID 1 of a sandbox. It sets the environment, runs one command and exits.
//!
//! Values are passed in a file, so they appear neither in a process listing nor in the container engine's records.

use std::io;
use std::path::Path;

use super::CONTROL_DIRECTORY;

/// Written to stderr just before the command starts. Without it, the exit status is the sandbox's, not the command's.
pub(super) const READY_MARKER: &str = "mira-sandbox: ready\n";
/// Written to stderr instead of [`READY_MARKER`] if the program does not exist.
pub(super) const NOT_FOUND_MARKER: &str = "mira-sandbox: program not found\n";
/// The file in the control directory that is the command's stdin.
pub(super) const STDIN_FILE: &str = "stdin";

/// The parts of the script.
pub(super) struct Script<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    pub env: Vec<(&'a str, &'a str)>,
    /// The directory to run in, or `None` for the image's.
    pub directory: Option<&'a str>,
    /// Shell code that runs before the command.
    pub preamble: &'a str,
    /// Whether the command is killed once the host removes the control directory. If Podman's client is killed while it
    /// starts a container, `podman rm --force` can delete the container's record and leave its processes running.
    pub watches_host: bool,
    /// The directories whose contents must belong to the host's user afterwards. Rootful Docker leaves them to root.
    pub shared_directories: &'a [&'a Path],
}

impl Script<'_> {
    pub fn render(&self) -> io::Result<String> {
        let mut script = String::new();
        for (name, value) in &self.env {
            script += &format!("export {}\n", quote_words([format!("{name}={value}").as_str()])?);
        }
        if let Some(directory) = self.directory {
            script += &format!("[ -d {0} ] || mkdir -p {0}; cd {0} || exit\n", quote_words([directory])?);
        }
        let program = quote_words([self.program])?;
        script += &format!("command -v {program} >/dev/null || {{ printf '{NOT_FOUND_MARKER}' >&2; exit 127; }}\n");
        script += self.preamble;
        if self.watches_host {
            let is_active = format!("[ -e {CONTROL_DIRECTORY}/{STDIN_FILE} ]");
            script += &format!(
                "{{ while {is_active} && sleep 1; do :; done; {is_active} || kill -9 -1; }} >/dev/null 2>&1 &\n"
            );
        }
        let args = quote_words(self.args.iter().map(String::as_str))?;
        script += &format!("printf '{READY_MARKER}' >&2\n(exec {program} {args}) <{CONTROL_DIRECTORY}/{STDIN_FILE}\n");
        script += "status=$?\n";
        if !self.shared_directories.is_empty() {
            let directories = quote_words(self.shared_directories.iter().filter_map(|path| path.to_str()))?;
            script += &format!(
                "{{ kill -9 -1; [ -O {CONTROL_DIRECTORY} ] || \
                 chown -hR \"$(stat -c %u:%g {CONTROL_DIRECTORY})\" {directories}; }} 2>/dev/null\n"
            );
        }
        Ok(script + "exit $status\n")
    }
}

fn quote_words<'a>(words: impl IntoIterator<Item = &'a str>) -> io::Result<String> {
    shlex::try_join(words).map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))
}
