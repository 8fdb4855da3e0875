//! The errors of starting a sandbox or a program inside one.

use std::io;

/// An error from starting a sandbox, or a program inside one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// The named feature is not available on this operating system.
    #[error("{0} requires Linux; run the eval on Linux, in a virtual machine or under WSL")]
    RequiresLinux(&'static str),
    /// bubblewrap is not installed.
    #[error("the local sandbox requires `bwrap` on PATH; install it, for example with `apt install bubblewrap`")]
    MissingBubblewrap,
    /// socat is not installed.
    #[error(
        "connecting a sandbox to the model endpoint requires `socat` on PATH; install it, for example with `apt install socat`"
    )]
    MissingSocat,
    /// No container engine is installed.
    #[error("the container sandbox requires `podman` or `docker` on PATH; install one, or use the local sandbox")]
    MissingEngine,
    /// `MIRA_CONTAINER_ENGINE` has this unsupported value.
    #[error("MIRA_CONTAINER_ENGINE is {0:?}; set it to `podman` or `docker`")]
    UnknownEngine(String),
    /// The named option is set on the local sandbox.
    #[error("the local sandbox does not support `{0}`; remove it, or use `Sandbox::Container`")]
    RequiresContainer(&'static str),
    /// bubblewrap failed with this message.
    #[error(
        "the local sandbox cannot start: {0}\nbubblewrap requires unprivileged user namespaces. On Ubuntu 24.04 and later, \
         enable the AppArmor profile `bwrap-userns-restrict` or run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    )]
    BubblewrapFailed(String),
    /// A command of the container engine failed.
    #[error("`{command}` {failure}")]
    EngineFailed {
        /// The engine and its subcommand.
        command: String,
        /// The exit status and the end of stderr.
        failure: String,
    },
    /// This program does not exist inside the sandbox.
    #[error(
        "`{0}` is not on PATH inside the sandbox; give its path, add it to the image, or grant its installation \
         directory with `SandboxConfig::allow_read`"
    )]
    ProgramNotFound(String),
    /// An I/O error on this machine.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<SandboxError> for io::Error {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Io(error) => error,
            error => io::Error::other(error),
        }
    }
}
