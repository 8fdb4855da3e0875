//! Detects whether a Python or JavaScript study failed to start because its SDK is not installed.
//!
//! The check runs only after a failure, since it would add an interpreter startup to every run.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use mira::Launch;

use super::interpreted::{read_source, runs_successfully};
use crate::install::DependencySource;

const TYPESCRIPT_HINT: &str = "Node.js only strips types. If the study needs enums, decorators or tsconfig paths, \
                               start it with `--study-cmd 'npx tsx FILE'`.";

/// Returns installation instructions if the study imports an SDK that its interpreter cannot find.
pub fn get_missing_sdk_hint(launch: &Launch) -> Option<String> {
    let dir = launch.dir.as_deref().unwrap_or(Path::new("."));
    let interpreter = Path::new(&launch.program).file_stem()?.to_str()?;
    let position = launch.args.iter().position(|arg| dir.join(arg).is_file())?;
    let (options, file) = (&launch.args[..position], dir.join(&launch.args[position]));
    let probe = |program: &OsStr| {
        let mut command = Command::new(program);
        command.envs(launch.env.iter().cloned()).current_dir(file.parent().unwrap_or(dir));
        command
    };

    let source = read_source(&file);
    let install = match interpreter {
        "uv" if imports_mira(&source) && !source.contains("mira-study") => {
            format!("uv add --script '{}' '{}'", file.display(), get_python_sdk_requirement())
        }
        python if python.starts_with("python") && imports_mira(&source) => {
            // Any directory named `mira`, such as a checkout, imports as a namespace package with no `__file__`.
            let check = "import mira; assert mira.__file__";
            let found = runs_successfully(probe(&launch.program).args(options).args(["-c", check]));
            (!found)
                .then(|| format!("{} -m pip install '{}'", launch.program.display(), get_python_sdk_requirement()))?
        }
        "node" | "tsx" if source.contains("mira-eval") => {
            let import = ["--input-type=module", "--eval", "import 'mira-eval'"];
            let found = runs_successfully(probe("node".as_ref()).args(import));
            if found {
                let is_typescript = file.extension().is_some_and(|extension| extension == "ts" || extension == "mts");
                return (is_typescript && interpreter == "node").then(|| TYPESCRIPT_HINT.to_owned());
            }
            format!("npm install '{}/sdks/typescript'", format_checkout_path())
        }
        _ => return None,
    };
    Some(format!("The study imports Mira's SDK, which is not installed. Install it with:\n    {install}"))
}

fn imports_mira(python: &str) -> bool {
    python.lines().any(|line| {
        let mut words = line.split([' ', '\t', '.', ',']).filter(|word| !word.is_empty());
        matches!((words.next(), words.next()), (Some("import" | "from"), Some("mira")))
    })
}

fn get_python_sdk_requirement() -> String {
    match DependencySource::from_installation() {
        Ok(DependencySource::Git { url, .. }) => format!("git+{url}#subdirectory=sdks/python"),
        _ => format!("{}/sdks/python", format_checkout_path()),
    }
}

fn format_checkout_path() -> String {
    match DependencySource::from_installation() {
        Ok(DependencySource::Path(root)) => root.display().to_string(),
        Ok(DependencySource::Git { url, .. }) => format!("<a clone of {url}>"),
        _ => "<a checkout of Mira>".to_owned(),
    }
}
