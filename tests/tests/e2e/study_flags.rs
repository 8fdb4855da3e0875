//! Studies that are not test targets: binaries, examples, single files and commands.

use std::fs;

use crate::project::{CargoProject, build_dependency_lines, build_eval_source, build_package_table};
use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, get_reference_path, get_repository_root};

const SERVE_MAIN_SOURCE: &str = "fn main() -> std::io::Result<()> { mira::Study::registered().serve_blocking() }\n";

#[test]
fn binaries_and_examples_are_built_and_started() {
    let project = CargoProject::empty();
    project.write(
        "Cargo.toml",
        build_package_table("flags-programs", "2024") + "[dependencies]\n" + &build_dependency_lines(),
    );
    project.write("src/bin/flags-bin.rs", build_eval_source("from_bin", r#""42""#) + SERVE_MAIN_SOURCE);
    project.write("examples/flags-example.rs", build_eval_source("from_example", r#""41""#) + SERVE_MAIN_SOURCE);
    project.run_mira(&["run", "--study-bin", "flags-bin"]).assert_exit_code(0).assert_output_contains("from_bin");
    project
        .run_mira(&["run", "--study-example", "flags-example"])
        .assert_exit_code(1)
        .assert_output_contains("from_example");
    project
        .run_mira(&["run", "--study-bin", "flags-bim"])
        .assert_exit_code(2)
        .assert_output_contains("did you mean `flags-bin`?");

    project.write(
        "mira.toml",
        "default_launcher = \"a\"\nlaunchers.a = { bin = \"flags-bin\", package = \"flags-programs\" }",
    );
    project.run_mira(&[]).assert_exit_code(0).assert_output_contains("from_bin");
    project.run_mira(&["run", "--workspace"]).assert_exit_code(4);
}

/// Builds the frontmatter. It includes the harness so that dependencies resolve as in other tests, avoiding a rebuild.
fn build_frontmatter(extra_dependencies: &str) -> String {
    format!("#!/usr/bin/env cargo\n---\n[dependencies]\n{}{extra_dependencies}---\n", build_dependency_lines())
}

#[test]
fn a_single_file_is_built_as_if_in_place_and_only_once() {
    let project = CargoProject::empty();
    project.write("helper/Cargo.toml", build_package_table("flags-helper", "2024"));
    project.write("helper/src/lib.rs", "pub const FOUR: &str = \"4\";");
    project.write("data/two.txt", "2");
    project.write("my evals/near.rs", "pub const EMPTY: &str = \"\";");
    let response = r#"{
        assert!(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("near.rs").exists());
        assert_eq!(std::env::var("CARGO_MANIFEST_DIR").unwrap(), env!("CARGO_MANIFEST_DIR"));
        [flags_helper::FOUR, near::EMPTY, include_str!("../data/two.txt")].concat()
    }"#;
    let source = build_frontmatter("flags-helper = { path = \"../helper\" }\n")
        + "mod near;\n"
        + &build_eval_source("single", response)
        + SERVE_MAIN_SOURCE;
    project.write("my evals/1 study.rs", &source);

    let run = || project.run_mira(&["run", "--study", project.path("my evals/1 study.rs").to_str().unwrap()]);
    run().assert_exit_code(0).assert_output_contains("single/hi@sim").assert_output_excludes("(bin \"study");
    run().assert_exit_code(0).assert_output_excludes("Compiling");
    assert_eq!(fs::read_dir(project.path("my evals")).unwrap().count(), 2);
    assert_eq!(project.read("my evals/1 study.rs"), source);
    let meta = project.read(project.list_runs()[0].join("meta.json"));
    assert!(!meta.contains(project.path("my evals").to_str().unwrap()), "{meta}");
    assert!(meta.contains(r#""study": "study1-study""#), "{meta}");

    project.write("my evals/1 study.rs", format!("{source}fn broken() -> u8 {{ \"\" }}\n"));
    let location = format!("--> my evals/1 study.rs:{}:", source.lines().count() + 1);
    run().assert_exit_code(3).assert_output_contains("mismatched types").assert_output_contains(&location);
}

#[test]
fn the_single_file_in_the_manual_runs() {
    let page = fs::read_to_string(get_repository_root().join("docs/configuration.md")).unwrap();
    let example = page.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    let project = CargoProject::empty();
    project.write("study", example.replace("mira-core = { path = \"../mira/mira\" }\n", &build_dependency_lines()));
    project.run_mira(&["run", "--study-script", "study"]).assert_exit_code(0).assert_output_contains("greet/hi@sim");
}

#[test]
fn a_key_that_only_cargos_configuration_sets_is_masked() {
    let project = CargoProject::empty();
    project.write(".cargo/config.toml", "[env]\nSERVICE_KEY = \"known-to-the-study-alone\"\n");
    project.write("study.rs", r#"fn main() { panic!("refused: {}", std::env::var("SERVICE_KEY").unwrap()) }"#);
    project
        .run_mira(&["run", "--study", "study.rs"])
        .assert_exit_code(3)
        .assert_output_contains("[masked:SERVICE_KEY]")
        .assert_output_excludes("study-alone");
}

#[test]
fn files_with_the_same_name_are_built_separately() {
    let project = CargoProject::empty();
    for subdirectory in ["first", "second"] {
        project
            .write(format!("{subdirectory}/study.rs"), r#"fn main() { panic!("in {}.", env!("CARGO_MANIFEST_DIR")) }"#);
    }
    for subdirectory in ["first", "second", "first"] {
        project
            .run_mira(&["run", "--study", &format!("{subdirectory}/study.rs")])
            .assert_exit_code(3)
            .assert_output_contains(&format!("{subdirectory}."));
    }
}

#[test]
fn bad_frontmatter_is_reported_at_its_line() {
    let project = CargoProject::empty();
    let files = [
        ("\n---\n[dependencies]\nfn main() {}", "study.rs:2: this frontmatter is never closed"),
        ("---\n[dependencies]\nserde = 1.0.0\n---\n", "study.rs:3: "),
        ("---\n\nworkspace = {}\n---\n", "study.rs:3: a single-file study cannot have `workspace`"),
        ("use mira::Eval;\n", "[dependencies]\nmira-core = { path = "),
    ];
    for (source, message) in files {
        project.write("study.rs", source);
        project.run_mira(&["run", "--study", "study.rs"]).assert_exit_code(2).assert_output_contains(message);
    }
}

#[test]
fn invalid_study_flags_are_rejected() {
    let directory = TestDirectory::new();
    directory.write("study.rb", "");
    directory.run_mira(&["run", "--study", "study.rb"]).assert_exit_code(2).assert_output_contains("--study-cmd");
    directory.run_mira(&["run", "--study", "absent.py"]).assert_exit_code(2).assert_output_contains("no study file");
    directory
        .run_mira(&["run", "--study-cmd", "serve 'half"])
        .assert_exit_code(2)
        .assert_output_contains("close its quotes");
    directory.run_mira(&["run", "--study-cmd", " "]).assert_exit_code(2).assert_output_contains("empty");
    directory
        .run_mira(&["run", "--study-cmd", "a", "--study-bin", "b"])
        .assert_exit_code(2)
        .assert_output_contains("cannot be used with");
    directory
        .run_mira(&["run", "--study-cmd", "a", "-p", "b"])
        .assert_exit_code(2)
        .assert_output_contains("do not apply");
    directory.run_mira(&["run", "--study-bin", "a"]).assert_exit_code(2).assert_output_contains("no Cargo.toml");
}

#[test]
fn missing_interpreter_is_reported() {
    let directory = TestDirectory::new();
    let files = [
        ("plain.py", "", "install Python"),
        ("inline.py", "# /// script\r\n# dependencies = []\r\n# ///\r\n", "needs `uv`"),
        ("study.mjs", "", "install Node.js"),
        ("study.ts", "", "install Node.js"),
    ];
    for (file, source, message) in files {
        directory.write(file, source);
        CommandOutput::from_command(
            directory.build_command(HOST_BINARY).env("PATH", directory.path("")).args(["run", "--study", file]),
        )
        .assert_exit_code(3)
        .assert_output_contains(message);
    }
}

#[test]
#[ignore = "needs python3 and node"]
fn missing_sdk_is_reported() {
    let directory = TestDirectory::new();
    directory.write("study.py", "import mira\n");
    directory.write("study.mjs", "import { Study } from \"mira-eval\";\n");
    // `-S` disables site-packages, which hides any installed SDK.
    directory
        .run_mira(&["run", "--study-python", "-S -E study.py"])
        .assert_exit_code(3)
        .assert_output_contains("pip install")
        .assert_output_contains("sdks/python");
    directory
        .run_mira(&["run", "--study", "study.mjs"])
        .assert_exit_code(3)
        .assert_output_contains("npm install")
        .assert_output_contains("sdks/typescript");

    directory.write("mira.py", "");
    directory.run_mira(&["run", "--study", "study.py"]).assert_exit_code(3).assert_output_excludes("pip install");
}

#[test]
#[ignore = "needs the reference data, and the product page beside it"]
fn reference_single_file_of_the_product_page_runs() {
    let pages = fs::read_dir(get_reference_path("../origin"))
        .unwrap()
        .map(|page| fs::read_to_string(page.unwrap().path()).unwrap());
    let pages: String = pages.collect();
    let program = pages.split_once("\nstudy.rs\n").unwrap().1.split_once("\nstudy.py\n").unwrap().0;
    let model = "async fn call_model(_: &mira::Target, _: mira::Sample) -> String { \"42\".into() }";
    let tokio = "tokio = { version = \"1\", features = [\"macros\", \"rt-multi-thread\"] }\n";
    let project = CargoProject::empty();
    project.write("study.rs", build_frontmatter(tokio) + program + model);
    project.run_mira(&["run", "--study", "study.rs"]).assert_exit_code(0).assert_output_contains("greet/hi@sim");
}
