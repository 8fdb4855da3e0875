//! Collects a run's environment metadata: git state, machine and CI job.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use mira::store::{Environment, GitState};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::config::Config;

/// For each CI system: its name, and the environment variables for detection, the run id and the branch.
const CI_SYSTEMS: [(&str, &str, &str, &[&str]); 7] = [
    ("github-actions", "GITHUB_ACTIONS", "GITHUB_RUN_ID", &["GITHUB_HEAD_REF", "GITHUB_REF_NAME"]),
    ("gitlab", "GITLAB_CI", "CI_PIPELINE_ID", &["CI_COMMIT_REF_NAME"]),
    ("buildkite", "BUILDKITE", "BUILDKITE_BUILD_ID", &["BUILDKITE_BRANCH"]),
    ("circleci", "CIRCLECI", "CIRCLE_WORKFLOW_ID", &["CIRCLE_BRANCH"]),
    ("jenkins", "JENKINS_URL", "BUILD_ID", &["CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH", "GIT_BRANCH"]),
    ("azure-pipelines", "TF_BUILD", "BUILD_BUILDID", &["SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"]),
    ("unknown", "CI", "BUILD_ID", &[]),
];

/// Returns the environment metadata, or `None` if `config` disables it. Files in `results` do not count as dirty.
pub fn collect_environment(config: &Config, root: &Path, results: &Path) -> Option<Environment> {
    if !config.environment.enabled {
        return None;
    }
    let (mut labels, mut git) = (BTreeMap::new(), read_git_state(root, results));
    if let Some((name, _, run, branch)) =
        CI_SYSTEMS.iter().find(|(_, detection_variable, ..)| get_env_variable(detection_variable).is_some())
    {
        labels.insert("ci".to_owned(), (*name).to_owned());
        labels.extend(get_env_variable(run).map(|id| ("ci_run".to_owned(), id)));
        // CI systems check out a detached HEAD, so read the branch from the environment.
        if let Some(git) = git.as_mut().filter(|git| git.branch.is_none()) {
            git.branch = branch.iter().find_map(|name| get_branch_variable(name));
        }
    }
    labels.extend(config.environment.labels.clone());
    let memory =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    Some(Environment {
        git,
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        mem_total_mib: memory.ok().map(|system| system.total_memory() >> 20),
        mira_version: env!("CARGO_PKG_VERSION").to_owned(),
        labels,
    })
}

fn read_git_state(root: &Path, results: &Path) -> Option<GitState> {
    let mut git = Command::new("git");
    git.current_dir(root).args(["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", ":/"]);
    if let Ok(relative_path) = results.strip_prefix(root).map(Path::display) {
        git.arg(format!(":(exclude,literal){relative_path}"));
    }
    let output = git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    let status = String::from_utf8_lossy(&output.stdout);
    let header =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).filter(|value| !value.starts_with('('));
    Some(GitState {
        commit: header("# branch.oid ").unwrap_or_default().to_owned(),
        branch: header("# branch.head ").map(str::to_owned),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    })
}

fn get_env_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty() && value != "false")
}

/// Returns the branch name in the variable `name`, without the prefix of a full ref or of Jenkins' remote.
fn get_branch_variable(name: &str) -> Option<String> {
    let value = get_env_variable(name)?;
    let prefixes: &[&str] =
        if name == "GIT_BRANCH" { &["refs/heads/", "refs/remotes/origin/", "origin/"] } else { &["refs/heads/"] };
    Some(prefixes.iter().find_map(|prefix| value.strip_prefix(prefix)).unwrap_or(&value).to_owned())
}
