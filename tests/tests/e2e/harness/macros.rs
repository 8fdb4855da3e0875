//! Compiler diagnostics for `#[eval]` and `main!`.

use crate::project::{CargoProject, build_dependency_lines, build_eval_source, build_evals_file, build_package_table};

#[test]
fn eval_misuse_error_points_at_offending_token() {
    let misuses = [
        ("#[eval(name = \"a\")] fn a() -> Eval { todo!() }", "name", "takes no arguments; set options"),
        ("#[eval] struct B;", "struct", "goes on a function"),
        ("#[eval] async fn c() -> Eval { todo!() }", "async", "is not `async`"),
        ("#[eval] fn d<T>() -> Eval { todo!() }", "<T>", "is not generic"),
        ("#[eval] fn e(model: &str) -> Eval { todo!() }", "model", "use `.axis(…)`"),
        ("#[eval] fn nothing() {}", "nothing", "returns `Eval` or `Result<Eval, E>`"),
        ("#[eval] fn g() -> mira::EvalBuilder { todo!() }", "mira::EvalBuilder", "not `EvalBuilder`"),
    ];
    let source = misuses.map(|(line, ..)| line).join("\n") + "\nuse mira::{Eval, eval};\nmira_harness::main!();\n";
    let output = CargoProject::with_package("eval-misuse", &source)
        .run_cargo(&["test", "--message-format=short"])
        .assert_exit_code(101);
    for (number, (line, token, message)) in (1..).zip(misuses) {
        let location = format!("tests/evals.rs:{number}:{}: error", line.find(token).unwrap() + 1);
        assert!(
            output.stderr.lines().any(|diagnostic| diagnostic.starts_with(&location) && diagnostic.contains(message)),
            "{location}\n{}",
            output.stderr
        );
    }
    output.assert_output_contains("due to 7 previous errors");
}

#[test]
fn evals_compile_without_warnings_in_a_binary_and_beside_unit_tests() {
    let project = CargoProject::empty();
    project.write(
        "Cargo.toml",
        build_package_table("eval-anywhere", "2021") + "[dependencies]\n" + &build_dependency_lines(),
    );
    let unit_test = "#[test]\nfn is_registered() { assert_eq!(mira::registered_evals().len(), 1); }\n";
    project.write("src/main.rs", build_evals_file("greet", "\"42\"") + unit_test);
    project.write("tests/ordinary.rs", build_eval_source("greet", "\"42\"") + unit_test);
    let output = project.run_cargo(&["test"]).assert_exit_code(0).assert_output_excludes("warning");
    assert_eq!(output.stdout.matches("running 1 test\ntest is_registered ... ok").count(), 2, "{}", output.stdout);

    project.write("tests/forgot.rs", build_evals_file("greet", "\"42\""));
    project
        .run_cargo(&["test", "--test", "forgot"])
        .assert_exit_code(101)
        .assert_output_contains("tests/forgot.rs:")
        .assert_output_contains("add `harness = false`");
}
