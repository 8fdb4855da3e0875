//! Builds the benchmarked executables lazily, at most once each.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::scratch;

/// The Mira implementation that a study is built against.
#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Ours,
    Original,
}

pub struct BuildCache {
    /// Path of the original Mira's host executable, if it is installed.
    pub original_host: Option<PathBuf>,
    /// Installation directory of the peers. `None` if peers are excluded.
    tools_directory: Option<PathBuf>,
    executables: RefCell<HashMap<String, PathBuf>>,
}

pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in the workspace")
}

/// Returns a cargo command that runs in `dir`, without this workspace's environment settings.
pub fn create_cargo_command(dir: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(dir).env_remove("CARGO_TARGET_DIR").env_remove("RUST_BACKTRACE");
    cargo
}

impl BuildCache {
    pub fn new(with_peers: bool) -> Self {
        let tools = std::env::var_os("TOOLS").filter(|_| with_peers).map(PathBuf::from);
        let original = tools.as_ref().map(|tools| tools.join("original-release/bin/mira")).filter(|host| host.exists());
        Self { original_host: original, tools_directory: tools, executables: RefCell::default() }
    }

    /// Returns the Python interpreter of the peers' virtual environment, if it exists.
    pub fn find_peers_python(&self) -> Option<PathBuf> {
        self.tools_directory.as_ref().map(|tools| tools.join("peers/bin/python")).filter(|python| python.exists())
    }

    /// Builds `cargo mira` in release mode and returns its path.
    pub fn build_host(&self) -> PathBuf {
        self.build(get_repository_root(), &["build", "--release", "-p", "cargo-mira", "--bin", "cargo-mira"])
    }

    /// Builds the benchmark study with `profile` (`dev` or `release`) and returns its path.
    pub fn build_study(&self, library: Library, profile: &str) -> PathBuf {
        self.build(&self.write_study_package(library), &["test", "--no-run", "--test", "evals", "--profile", profile])
    }

    /// Writes a package with the study as its test target `evals`, and returns its directory. The directory persists,
    /// so that later benchmark runs reuse the build.
    pub fn write_study_package(&self, library: Library) -> PathBuf {
        let dir = scratch::get_base_directory().join(if library == Library::Ours { "ours" } else { "original" });
        let source = fs::read_to_string(get_repository_root().join("tests/bench/study.rs"))
            .expect("the study is in the checkout");
        let tokio = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread", "time"] }"#;
        write_package(&dir, library, tokio, &source);
        let unusual = fs::read_to_string(get_repository_root().join("tests/bench/unusual/mod.rs"))
            .expect("the module is in the checkout");
        write_if_changed(&dir.join("tests/unusual/mod.rs"), &unusual);
        dir
    }

    pub fn build(&self, dir: &Path, args: &[&str]) -> PathBuf {
        let mut built = self.executables.borrow_mut();
        let executable = built.entry(format!("{dir:?} {args:?}")).or_insert_with(|| {
            let output = create_cargo_command(dir)
                .args(args)
                .arg("--message-format=json-render-diagnostics")
                .stderr(Stdio::inherit())
                .output();
            let output = output.expect("cargo starts");
            assert!(output.status.success(), "cargo {args:?} failed in {}", dir.display());
            let messages =
                serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
            let executables = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
            executables.last().expect("cargo reports an executable")
        });
        executable.clone()
    }
}

/// Writes a package whose test target `evals` contains `source`. Unchanged files are not rewritten.
pub fn write_package(dir: &Path, library: Library, dependencies: &str, source: &str) {
    let (core, harness) = (get_repository_root().join("mira"), get_repository_root().join("mira-harness"));
    let (libraries, default) = match library {
        Library::Ours => {
            (format!("mira-core = {{ path = {core:?} }}\nmira-harness = {{ path = {harness:?} }}"), r#""ours""#)
        }
        Library::Original => (r#"mira-eval = "=0.5.0""#.to_owned(), ""),
    };
    let manifest = format!(
        "[package]\nname = \"bench\"\nedition = \"2024\"\n\n[workspace]\n\n[features]\ndefault = [{default}]\nours = []\n\n\
         [dev-dependencies]\n{libraries}\n{dependencies}\n\n[[test]]\nname = \"evals\"\nharness = false\n"
    );
    for (path, text) in [("Cargo.toml", manifest.as_str()), ("tests/evals.rs", source)] {
        write_if_changed(&dir.join(path), text);
    }
}

pub fn write_if_changed(path: &Path, text: &str) {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::create_dir_all(path.parent().expect("the path has a parent directory"))
            .and_then(|()| fs::write(path, text))
            .expect("the directory is writable");
    }
}

/// Returns a manifest fragment that enables the `models` feature. It opens a TOML table, so it must come after the
/// package's other dependencies.
pub fn format_models_dependency() -> String {
    format!(
        "[dependencies]\nmira-core = {{ path = {:?}, features = [\"models\"] }}",
        get_repository_root().join("mira")
    )
}
