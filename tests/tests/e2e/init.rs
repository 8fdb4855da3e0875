//! `cargo mira init`.

use std::fs;

use crate::project::{CargoProject, build_evals_file, build_package_table};
use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, get_repository_root};

fn create_library(manifest: &str) -> CargoProject {
    let project = CargoProject::empty();
    project.write("Cargo.toml", manifest);
    project.write("src/lib.rs", "");
    project
}

fn add_workspace_member(project: &CargoProject, name: &str, edition: &str) {
    project.write(format!("{name}/Cargo.toml"), build_package_table(name, edition));
    project.write(format!("{name}/src/lib.rs"), "");
}

/// Asserts that `project` passes under `cargo test` and `cargo mira`. Warnings from Mira's own packages are ignored.
#[track_caller]
fn assert_passes_under_both_runners(project: &CargoProject) {
    project
        .run_cargo(&["test", "--test", "evals"])
        .assert_exit_code(0)
        .assert_output_contains("greet::hi@sim")
        .assert_output_excludes("(test \"evals\") generated");
    project.run_mira(&[]).assert_exit_code(0).assert_output_excludes("Compiling");
    assert_eq!(project.read_latest_report()["summary"]["passed"], 1);
}

#[test]
fn new_package_passes_and_init_is_idempotent() {
    let before = format!("# Ours.\n{}\n[dependencies]   # none yet\n", build_package_table("init-new", "2024"));
    let project = create_library(&before);
    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("cargo test --test evals");
    let manifest = project.read("Cargo.toml");
    assert!(manifest.starts_with(&before), "{manifest}");
    assert_passes_under_both_runners(&project);

    let template = project.read("tests/evals.rs");
    project.run_mira(&["--record"]).assert_exit_code(2).assert_output_contains(r#"features = ["models"]"#);
    project.append("tests/evals.rs", "fn url(cx: mira::RunCx) -> String { cx.endpoint().url }\n");
    project
        .run_mira(&[])
        .assert_exit_code(3)
        .assert_output_contains(r#"features = ["models"]"#)
        .assert_output_contains("1 previous error");

    project.append("tests/evals.rs", "// Mine.\n");
    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("set up already");
    assert_eq!(project.read("Cargo.toml"), manifest);
    assert!(project.read("tests/evals.rs").ends_with("// Mine.\n"));

    fs::remove_file(project.path("tests/evals.rs")).unwrap();
    project.run_mira(&["init"]).assert_exit_code(0);
    assert_eq!((project.read("Cargo.toml"), project.read("tests/evals.rs")), (manifest, template));
}

#[test]
fn a_virtual_workspace_gets_a_package_for_its_evals() {
    let project = CargoProject::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\n    \"init-a\",\n    \"init-b\",\n]\n");
    add_workspace_member(&project, "init-a", "2021");
    add_workspace_member(&project, "init-b", "2018");
    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("-p NAME");
    let workspace = project.read("Cargo.toml");
    assert!(workspace.ends_with("    \"init-b\",\n    \"evals\",\n]\n"), "{workspace}");
    assert!(project.read("evals/Cargo.toml").contains("edition = \"2021\""));
    assert_passes_under_both_runners(&project);

    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("set up already");
    assert_eq!(project.read("Cargo.toml"), workspace);
    project.run_mira(&["init", "-p", "init-b"]).assert_exit_code(0);
    assert!(project.path("init-b/tests/evals.rs").exists() && !project.path("init-a/tests").exists());
    project.run_mira(&["init", "-p", "init-c"]).assert_exit_code(2).assert_output_contains("no package `init-c`");
}

#[test]
fn the_only_member_is_set_up_with_the_dependencies_of_its_workspace() {
    let project = CargoProject::with_workspace(&["init-only"]);
    project.append("Cargo.toml", "[workspace.dependencies]\nmira-core = { git = \"file:///mira\", tag = \"v1\" }\n");
    add_workspace_member(&project, "init-only", "2024");
    project.run_mira(&["init"]).assert_exit_code(0);
    let manifest = project.read("init-only/Cargo.toml");
    assert!(manifest.contains("mira-core = { workspace = true }"), "{manifest}");
    assert!(manifest.contains("mira-harness = { git = \"file:///mira\", tag = \"v1\" }"), "{manifest}");
}

#[test]
fn existing_files_are_kept() {
    let (ordinary, evals) = ("#[test]\nfn mine() {}\n", build_evals_file("mine", "\"42\""));
    let project = create_library(&build_package_table("init-ordinary", "2024"));
    project.write("tests/evals.rs", ordinary);
    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("cargo test --test mira_evals");
    project.run_mira(&["init"]).assert_exit_code(0).assert_output_contains("set up already");
    assert_eq!(project.read("tests/evals.rs"), ordinary);
    assert!(!project.read("Cargo.toml").contains("name = \"evals\""));

    let project = create_library(&(build_package_table("init-half", "2024") + "[[test]]\nname = \"evals\" # mine\n"));
    project.write("tests/evals.rs", &evals);
    project.run_mira(&["init"]).assert_exit_code(0);
    assert_eq!(project.read("tests/evals.rs"), evals);
    assert!(project.read("Cargo.toml").contains("[[test]]\nname = \"evals\" # mine\nharness = false\n"));
}

#[test]
fn manifest_bom_and_crlf_are_preserved() {
    let before = format!("\u{feff}{}", build_package_table("init-windows", "2024").replace('\n', "\r\n"));
    let project = create_library(&before);
    project.run_mira(&["init", "--git", "file:///mira"]).assert_exit_code(0);
    let manifest = project.read("Cargo.toml");
    assert!(manifest.starts_with(&before) && manifest.contains("mira-harness = { git = \"file:///mira\" }\r\n"));
    assert!(!manifest.replace("\r\n", "").contains('\n'), "{manifest:?}");
}

#[test]
fn dependency_source_matches_install_source() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = root.path().join("bin").join(format!("cargo-mira{}", std::env::consts::EXE_SUFFIX));
    fs::create_dir(root.path().join("bin")).unwrap();
    fs::hard_link(HOST_BINARY, &program).or_else(|_| fs::copy(HOST_BINARY, &program).map(drop)).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    let sources = [
        ("git+file:///srv/mira?branch=next#0a1b2c3d", r#"{ git = "file:///srv/mira", rev = "0a1b2c3d" }"#.to_owned()),
        (
            "git+https://me:token@example.invalid/mira#0a",
            r#"{ git = "https://example.invalid/mira", rev = "0a" }"#.to_owned(),
        ),
        ("registry+https://example.com/crates.io-index", format!("{version:?}")),
        ("sparse+https://example.invalid/index/", format!("{{ version = {version:?}, registry = \"work\" }}")),
        ("path+file:///wherever/cargo-mira", format!("{{ path = {:?} }}", get_repository_root().join("mira"))),
    ];
    for (source, requirement) in sources {
        let record = format!("[v1]\n\"cargo-mira {version} ({source})\" = [\"cargo-mira\", \"mira\"]\n");
        fs::write(root.path().join(".crates.toml"), record).unwrap();
        let project = create_library(&build_package_table("init-source", "2024"));
        project.write(".cargo/config.toml", "[registries.work]\nindex = \"sparse+https://example.invalid/index/\"\n");
        CommandOutput::from_command(project.build_command(&program).arg("init")).assert_exit_code(0);
        let manifest = project.read("Cargo.toml");
        assert!(manifest.contains(&format!("mira-core = {requirement}\n")), "{source}:\n{manifest}");
    }
}

#[test]
fn failed_init_modifies_nothing() {
    TestDirectory::new().run_mira(&["init"]).assert_exit_code(2).assert_output_contains("cargo init");

    let before = build_package_table("init-refused", "2024");
    let project = create_library(&before);
    project.run_mira(&["init", "--path", "src"]).assert_exit_code(2).assert_output_contains("not a checkout of Mira");
    assert_eq!(project.read("Cargo.toml"), before);
    project.append("Cargo.toml", "[dependencies]\nmira = \"0.1\"\n");
    project.run_mira(&["init"]).assert_exit_code(2).assert_output_contains("also called `mira`");
    assert!(!project.path("tests").exists());
}
