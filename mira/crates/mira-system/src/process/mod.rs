//! Child processes that are terminated together with their descendants.

mod capture;
mod command;
mod spec;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub(crate) mod system;
mod truncating_buffer;
#[cfg(unix)]
mod watchdog;
mod work_directory;

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

pub use capture::{OMITTED_FILES_KEY, split_captured_file, split_truncated_text};
pub(crate) use command::run_command_with_timeout;
pub use command::{CommandOutput, StdoutBuffer, run_command};
pub use spec::CommandSpec;
pub use system::get_descriptor_limit;
pub use system::listen_for_interrupt;
pub use system::take_stdio;
use truncating_buffer::TruncatingBuffer;
pub use work_directory::WorkDirectory;

/// A child process and its descendants, all killed on drop.
///
/// Does not use `process-wrap`, which would add `nix`, `futures` and `indexmap` to every user's build to replace two
/// calls.
#[derive(Debug)]
pub struct ProcessGroup {
    leader: u32,
}

impl ProcessGroup {
    /// Spawns `command` in a new process group.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        system::set_new_process_group(command);
        let child = command.spawn()?;
        let leader = child.id().expect("the child has not been waited for");
        Ok((child, Self { leader }))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        system::kill_group(self.leader);
    }
}

/// Returns the file stem of `program` without the machine-specific hash that cargo appends to tests and scripts.
pub fn get_program_name(program: &Path) -> String {
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(&*name, |(name, _)| name).to_owned()
}

/// Returns the path of the executable file `name` on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && system::is_executable(&file));
    std::env::split_paths(&std::env::var_os("PATH")?).map(|directory| directory.join(name)).find(is_program)
}

/// Runs `future` to completion on a new thread, so that it may be called from a destructor or inside a runtime.
pub fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> io::Result<T> {
    let run = || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future));
    let outcome =
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, run).map(|run| run.join()));
    outcome?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
