//! Runs the examples in the protocol page, the SDK page and the agent skill verbatim.

use std::fs;

use crate::project::CargoProject;
use crate::support::{CommandOutput, TestDirectory, get_repository_root};

pub struct DocumentationPage(String);

impl DocumentationPage {
    pub fn read(path: &str) -> Self {
        Self(fs::read_to_string(get_repository_root().join(path)).unwrap())
    }

    fn get_code_blocks(&self, language: &str) -> Vec<&str> {
        let blocks = self.0.split("```").skip(1).step_by(2);
        blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    }

    /// Writes each `language` code block to the file named in its first-line comment, and returns the file names.
    pub fn write_code_blocks(&self, language: &str, directory: &TestDirectory) -> Vec<&str> {
        let files =
            self.get_code_blocks(language).into_iter().map(|block| (block.split_whitespace().nth(1).unwrap(), block));
        files.inspect(|(name, block)| directory.write(name, block)).map(|(name, _)| name).collect()
    }
}

#[test]
#[ignore = "needs Python"]
fn a_study_of_twenty_lines_works() {
    let (page, directory) = (DocumentationPage::read("docs/protocol.md"), TestDirectory::new());
    page.write_code_blocks("python", &directory);
    assert!(directory.read("bare.py").lines().count() <= 20);
    directory
        .run_mira(&["run", "--study-cmd", "python3 bare.py"])
        .assert_exit_code(0)
        .assert_output_contains("2 passed / 2 scored");
}

fn run_sdk_examples(language: &str, directory: &TestDirectory) {
    let page = DocumentationPage::read("docs/sdks.md");
    directory.write("questions.csv", page.get_code_blocks("csv")[0]);
    let [first, agent, orders] = page.write_code_blocks(language, directory)[..] else {
        panic!("the page has three studies")
    };
    directory
        .run_mira(&["run", "--study", first])
        .assert_exit_code(0)
        .assert_output_contains("2 passed / 2 scored")
        .assert_output_contains("OPENAI_API_KEY");
    directory.run_mira(&["run", "--study", agent]).assert_exit_code(0).assert_output_contains("1 passed / 1 scored");
    let summary = "1 passed / 1 scored (0 failed, 0 n/a, 2 skipped)";
    directory.run_mira(&["run", "--study", orders]).assert_exit_code(0).assert_output_contains(summary);
}

#[test]
#[ignore = "needs Python and a package index"]
fn the_python_sdk_installs_and_runs_its_examples() {
    let mut directory = TestDirectory::new();
    let site = directory.path("site");
    let mut install = directory.build_command("python3");
    install.args(["-m", "pip", "install", "--target"]).arg(&site).arg(get_repository_root().join("sdks/python"));
    CommandOutput::from_command(&mut install).assert_exit_code(0);
    run_sdk_examples("python", directory.env("PYTHONPATH", site.display()));
}

#[test]
#[ignore = "needs Node and a package registry"]
fn the_typescript_sdk_installs_and_runs_its_examples() {
    // Copy only the sources, as in a fresh checkout, to test the build without affecting other tests' build output.
    let (sdk_copy, directory) = (TestDirectory::new(), TestDirectory::new());
    let sources = ["package.json", "tsconfig.json", "tsconfig.build.json", ".gitignore", "src"];
    let sources = sources.map(|name| get_repository_root().join("sdks/typescript").join(name));
    CommandOutput::from_command(sdk_copy.build_command("cp").arg("-R").args(sources).arg(".")).assert_exit_code(0);
    directory.write("package.json", "{}");
    CommandOutput::from_command(
        directory.build_command("npm").args(["install", "--no-audit", "--install-links"]).arg(sdk_copy.path("")),
    )
    .assert_exit_code(0);
    drop(sdk_copy);
    run_sdk_examples("js", &directory);
}

/// Runs a `console` block. A comment that starts with `exit N` sets the expected exit code, which defaults to 0.
fn run_commands(project: &CargoProject, block: &str) {
    for line in block.lines() {
        let (command, comment) = line.split_once('#').unwrap();
        let code = comment.strip_prefix(" exit ").map_or(0, |rest| rest[..1].parse().unwrap());
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["$", "cargo", "mira", ref args @ ..] | ["$", "mira", ref args @ ..] => {
                project.run_mira(args).assert_exit_code(code)
            }
            ["$", "cargo", ref args @ ..] => {
                project.run_cargo(args).assert_exit_code(code).assert_output_contains("1 passed")
            }
            _ => panic!("{line} is not a command of cargo"),
        };
    }
}

#[test]
fn skill_rust_example_runs() {
    let skill = DocumentationPage::read("cargo-mira/skill/SKILL.md");
    let project = CargoProject::with_package("skill-example", skill.get_code_blocks("rust")[0]);
    project.write("tests/capitals.jsonl", skill.get_code_blocks("jsonl")[0]);
    run_commands(&project, skill.get_code_blocks("console")[0]);
}

#[test]
#[ignore = "needs Python"]
fn skill_python_example_runs() {
    let (skill, mut project) = (DocumentationPage::read("cargo-mira/skill/SKILL.md"), CargoProject::empty());
    project.env("PYTHONPATH", get_repository_root().join("sdks/python/src").display());
    project.write("tests/capitals.jsonl", skill.get_code_blocks("jsonl")[0]);
    skill.write_code_blocks("python", &project);
    run_commands(&project, skill.get_code_blocks("console")[1]);
}

#[test]
fn init_installs_the_skill_and_keeps_edits_to_it() {
    let (directory, path) = (TestDirectory::new(), ".claude/skills/mira/SKILL.md");
    directory.run_mira(&["init", "--skill"]).assert_exit_code(0).assert_output_contains("is installed");
    assert_eq!(directory.read(path), DocumentationPage::read("cargo-mira/skill/SKILL.md").0);
    directory.run_mira(&["init", "--skill"]).assert_exit_code(0).assert_output_contains("up to date");
    directory.write(path, "mine");
    directory.run_mira(&["init", "--skill"]).assert_exit_code(2).assert_output_contains("remove it");
    assert_eq!(directory.read(path), "mine");
}
