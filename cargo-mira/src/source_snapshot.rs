//! Hashes the code and base URLs of a run, so that `--resume` can detect that the agent has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mira::Launch;
use mira::rules::Plan;
use mira::store::SourceSnapshot;
use mira_protocol::key::fingerprint;
use walkdir::{DirEntry, WalkDir};

/// The extensions of code, prompts and dependency manifests. Dataset formats are absent: each row has its own hash.
const SOURCE_EXTENSIONS: &[&str] = &[
    "rs", "py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "sh", "bash", "go", "rb", "java", "kt", "cs",
    "c", "cc", "cpp", "h", "sql", "txt", "md", "prompt", "prompty", "jinja", "jinja2", "j2", "hbs", "mustache", "tmpl",
    "baml", "toml", "yaml", "yml", "lock",
];
/// Source files with another extension.
const SOURCE_FILE_NAMES: &[&str] = &["package.json", "package-lock.json"];
/// File names, without an extension, that cannot affect a subject or that may be edited between resumes.
const IGNORED_FILE_STEMS: &[&str] = &["README", "CHANGELOG", "CONTRIBUTING", "LICENSE", "mira"];
const IGNORED_DIRECTORIES: &[&str] = &["target", "node_modules", "__pycache__", "recordings", "snapshots"];
/// A directory with one of these files is a build directory, a Python environment or a saved run.
const GENERATED_DIRECTORY_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg", "sources.json"];
/// Maximum number of directory entries visited, which bounds the time taken in a home directory or a monorepo.
const MAX_ENTRIES: usize = 50_000;
/// Maximum number of bytes hashed per file. The start of a larger executable contains its build id.
const MAX_HASHED_BYTES: u64 = 1 << 20;
/// The suffixes of the environment variables that set a provider's base URL.
const BASE_URL_SUFFIXES: [&str; 3] = ["_BASE_URL", "_API_BASE", "_ENDPOINT"];

/// Returns the hashes of the source files under `root`, and of the programs and scripts that `launches` name.
pub fn hash_source_files(
    root: &Path,
    results_directory: &Path,
    output_file: Option<&Path>,
    launches: &[Launch],
) -> BTreeMap<String, String> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(|entry| {
        entry.depth() == 0 || (entry.path() != results_directory && !is_ignored_directory(entry))
    });
    let project_files =
        entries.take(MAX_ENTRIES).flatten().map(DirEntry::into_path).filter(|path| is_source_file(path));
    let output_file = output_file.and_then(|path| std::path::absolute(path).ok());
    let files = project_files.chain(launches.iter().flat_map(list_launched_files));
    let hashes = files.filter(|path| Some(path) != output_file.as_ref()).filter_map(|path| {
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().replace('\\', "/");
        Some((name, hash_file(&path).ok()??))
    });
    hashes.collect()
}

/// Returns a hash of the base URL of each cell of `plan`, whether the eval or the environment sets it.
pub fn hash_base_urls(plan: &Plan, launches: &[Launch]) -> BTreeMap<String, String> {
    let variables = std::env::vars_os().chain(launches.iter().flat_map(|launch| launch.env.iter().cloned()));
    let variables: BTreeMap<_, _> = variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| !value.is_empty() && BASE_URL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
        .collect();
    let mut hashes = BTreeMap::new();
    for eval in plan.evals.iter().map(|eval| &eval.info) {
        for target in &eval.targets {
            let provider = target.provider.to_uppercase().replace('-', "_");
            let urls: Vec<_> =
                variables.iter().filter(|(name, _)| !provider.is_empty() && name.contains(&provider)).collect();
            if !target.base_url_fingerprint.is_empty() {
                hashes.insert(SourceSnapshot::format_cell_key(eval, target), target.base_url_fingerprint.clone());
            } else if !urls.is_empty() {
                hashes.insert(SourceSnapshot::format_cell_key(eval, target), fingerprint(&urls));
            }
        }
    }
    hashes
}

fn is_ignored_directory(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_dir()
        && (name.starts_with('.')
            || IGNORED_DIRECTORIES.contains(&&*name)
            || GENERATED_DIRECTORY_MARKERS.iter().any(|marker| entry.path().join(marker).exists()))
}

fn is_source_file(path: &Path) -> bool {
    let is_in = |part: Option<&std::ffi::OsStr>, names: &[&str]| {
        part.is_some_and(|part| names.iter().any(|name| part == *name))
    };
    let is_prose_or_configuration =
        is_in(path.extension(), &["md", "txt", "toml"]) && is_in(path.file_stem(), IGNORED_FILE_STEMS);
    (is_in(path.extension(), SOURCE_EXTENSIONS) && !is_prose_or_configuration)
        || is_in(path.file_name(), SOURCE_FILE_NAMES)
}

/// Returns the program and scripts of `launch`, which may be outside the project or have no extension.
///
/// An executable that cargo built is omitted: its sources are hashed, and it also changes with an embedded dataset.
fn list_launched_files(launch: &Launch) -> Vec<PathBuf> {
    let resolve = |word| std::path::absolute(launch.dir.clone().unwrap_or_default().join(word)).ok();
    let is_built_by_cargo = launch.env.iter().any(|(name, _)| name == "CARGO_MANIFEST_DIR");
    let program = resolve(&launch.program).filter(|_| !is_built_by_cargo);
    program.into_iter().chain(launch.args.iter().filter_map(resolve).filter(|path| is_source_file(path))).collect()
}

/// Returns `None` for an empty file, which is typically the target of the command's own output redirection.
fn hash_file(path: &Path) -> io::Result<Option<String>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() == 0 {
        return Ok(None);
    }
    let mut content = Vec::new();
    File::open(path)?.take(MAX_HASHED_BYTES).read_to_end(&mut content)?;
    Ok(Some(format!("{:016x}", xxhash_rust::xxh64::xxh64(&content, metadata.len()))))
}
