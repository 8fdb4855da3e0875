//! `cargo mira diff` and `cargo mira watch`.

use super::*;

fn run_git(project: &OrderProject, args: &[&str]) -> String {
    let mut command = project.directory.build_command("git");
    command
        .args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"])
        .args(args);
    CommandOutput::from_command(&mut command).assert_exit_code(0).stdout
}

#[test]
fn diff_shows_a_rubric_without_the_input_of_its_judge() {
    let mut project = OrderProject::create_recorded(1);
    for args in [&["init"][..], &["add", "tests"], &["commit", "-m", "Record"]] {
        run_git(&project, args);
    }
    project.directory.env("TEST_RUBRICS", "It is polite.");
    project.run(&["--record=missing"]).assert_exit_code(0);
    let output = project.directory.run_mira(&["diff"]).assert_exit_code(0);
    output.assert_output_contains("+ scorer system: It is polite.").assert_output_excludes("scorer user");
}

#[test]
fn diff_shows_a_shared_change_once_and_no_ids_or_times() {
    let project = OrderProject::create_recorded(5);
    project.backdate_recordings();
    project.directory.run_mira(&["diff"]).assert_exit_code(2);
    for args in [&["init"][..], &["add", "tests"], &["commit", "-m", "Record"]] {
        run_git(&project, args);
    }
    project.run(&["--record"]).assert_exit_code(0);
    assert_eq!(run_git(&project, &["diff", "--shortstat"]), " 5 files changed, 5 insertions(+), 5 deletions(-)\n");
    let expected = "Since HEAD: behaviour changed in 0 trials; 0 added, 0 removed, 5 recorded again with no change.\n";
    assert_eq!(project.directory.run_mira(&["diff"]).assert_exit_code(0).stdout, expected);

    project.directory.write("prompt.txt", "Apologize.\n```");
    project.write_dataset(6);
    project.run(&["--record"]).assert_exit_code(0);
    std::fs::remove_file(&project.list_recordings()[4]).unwrap();
    let expected = "### Recorded behaviour

Since HEAD: behaviour changed in 4 trials; 1 added, 1 removed, 0 recorded again with no change. \
Model calls: 12 ($3.0000) → 12 ($3.0000).

```diff
@@ in 4 trials: orders/r0@model, orders/r1@model, orders/r2@model, … @@
- system: You handle refunds.
+ system: Apologize.
+ system: ```
@@ orders/r1@model @@
  tool result: { \"receipt\":\"[uuid]\", \"amount\": 10.50,  \"key\": \"[uuid]\" }
- model: Refunded.
+ model: Refunded, sorry.
- removed trial orders/r4@model
+ added trial orders/r5@model
```
";
    assert_eq!(project.directory.run_mira(&["diff", "HEAD", "--format", "md"]).assert_exit_code(0).stdout, expected);
    project.directory.run_mira(&["diff", "missing"]).assert_exit_code(2).assert_output_contains("is not a commit");
}

#[test]
#[cfg(unix)]
fn watch_replays_on_each_change_and_stops_on_interrupt() {
    use crate::support::{HOST_BINARY, build_study_command, send_signal, wait_until};

    let project = OrderProject::create_recorded(2);
    let log = std::fs::File::create(project.directory.path("watch.log")).unwrap();
    let mut command = project.directory.build_command(HOST_BINARY);
    command.args(["watch", "--study-cmd", &build_study_command(project.fixture)]);
    let mut watch = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let read_run_output = |index: usize| {
        wait_until(|| project.directory.read("watch.log").matches("watching for changes").count() > index);
        project.directory.read("watch.log").split("watching for changes").nth(index).unwrap().to_owned()
    };
    let mut outputs = vec![read_run_output(0)];
    for prompt in ["Changed.", "You handle refunds."] {
        project.directory.write("prompt.txt", prompt);
        outputs.push(read_run_output(outputs.len()));
    }
    send_signal("INT", watch.id());
    assert_eq!(watch.wait().unwrap().code(), Some(130));
    let misses: Vec<_> = outputs.iter().map(|output| output.contains("is not in the recording")).collect();
    assert_eq!(misses, [false, true, false], "{outputs:#?}");
    assert!(outputs[1].contains("\nchanged: prompt.txt\n"), "{outputs:#?}");
    assert_eq!((project.count_requests(), project.directory.list_runs().len()), ((6, 4), 1));
}
