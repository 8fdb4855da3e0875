//! Measures a command from a small wrapper process, because a child's peak RSS starts at that of its parent.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use wait4::Wait4;

/// Environment variable that makes this executable act as the wrapper. Its value is the path of the usage file.
const USAGE_PATH_VARIABLE: &str = "MIRA_BENCH_READING";

/// Returns a command that runs `command` in the wrapper process, which writes its resource usage to `usage_path`.
pub fn wrap_command(command: &Command, usage_path: &Path) -> Command {
    let mut wrapper = Command::new(std::env::current_exe().expect("the executable path is available"));
    wrapper.env(USAGE_PATH_VARIABLE, usage_path).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapper.env(name, value),
            None => wrapper.env_remove(name),
        };
    }
    wrapper.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    wrapper
}

/// Reads the elapsed seconds and the peak RSS in bytes of the largest single process from `usage_path`.
pub fn read_usage(usage_path: &Path) -> Option<(f64, u64)> {
    serde_json::from_slice(&fs::read(usage_path).ok()?).ok()
}

/// If this process was started as the wrapper, measures the command in its arguments and returns `true`.
pub fn run_if_requested() -> bool {
    let Some(usage_path) = std::env::var_os(USAGE_PATH_VARIABLE) else { return false };
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let started = Instant::now();
    let child = Command::new(&arguments[0]).args(&arguments[1..]).env_remove(USAGE_PATH_VARIABLE).spawn();
    let usage = child.and_then(|child| child.wait4()).expect("the command starts");
    let usage_json = serde_json::json!([started.elapsed().as_secs_f64(), usage.rusage.maxrss]);
    fs::write(usage_path, usage_json.to_string()).expect("the scratch directory is writable");
    true
}
