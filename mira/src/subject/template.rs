//! Placeholder expansion for a command's program name, arguments and environment variables.

use std::io;

use mira_system::process::CommandSpec;

use crate::template::{Resolution, expand_template, resolve_case_placeholder};
use crate::workspace::Workspace;
use crate::{RunCx, Sample};

/// The placeholder values for one invocation of a command.
pub(crate) struct Placeholders<'a> {
    pub prompt: &'a str,
    pub workspace: &'a Workspace,
    pub sample: &'a Sample,
    pub cx: &'a RunCx,
}

impl Placeholders<'_> {
    /// Builds the command that runs `program` with `args`, after expanding their placeholders.
    pub fn build_command(&self, program: &str, args: &[String]) -> io::Result<CommandSpec> {
        let mut spec = CommandSpec::default();
        spec.program = self.workspace.resolve_program(&self.expand(program, &mut spec.ports)?)?;
        spec.args = args.iter().map(|arg| self.expand(arg, &mut spec.ports)).collect::<io::Result<_>>()?;
        Ok(spec)
    }

    /// Expands the placeholders in `template`. Other text in braces, such as `${HOME}`, is left unchanged.
    ///
    /// Adds the endpoint's port to `ports` if the template refers to the endpoint.
    pub fn expand(&self, template: &str, ports: &mut Vec<u16>) -> io::Result<String> {
        let resolve = |name: &str| {
            self.resolve_placeholder(name).inspect(|value| {
                ports.extend(value.as_deref().filter(|_| name == "endpoint.url").and_then(find_loopback_port));
            })
        };
        expand_template(template, resolve).map_err(io::Error::other)
    }

    fn resolve_placeholder(&self, name: &str) -> Resolution<'_> {
        Ok(Some(match name {
            "prompt" => self.prompt.into(),
            "workdir" => self.workspace.get_current_directory().into(),
            #[cfg(feature = "models")]
            "endpoint.url" => self.cx.endpoint().url.into(),
            #[cfg(feature = "models")]
            "endpoint.key" => self.cx.endpoint().key.into(),
            #[cfg(not(feature = "models"))]
            "endpoint.url" | "endpoint.key" => {
                let cause = "requires the `models` feature of mira-core; enable it".to_owned();
                return Err(crate::template::PlaceholderError { name: name.to_owned(), cause });
            }
            _ => return resolve_case_placeholder(name, self.sample, self.cx),
        }))
    }
}

/// Returns the port of `url`, if it is a URL of the endpoint.
pub(super) fn find_loopback_port(url: &str) -> Option<u16> {
    url.strip_prefix("http://127.0.0.1:")?.split('/').next()?.parse().ok()
}
