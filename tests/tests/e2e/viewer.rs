//! `report.html` and `cargo mira view`. The browser tests are in `tests/browser`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, build_study_command, get_repository_root, wait_until};

const SECRET: &str = "sk-0123456789abcdef";

/// Runs `tests/browser/{name}.test.js` on the pages in `directory` and asserts that `test_count` tests pass.
pub fn run_browser_tests(directory: &TestDirectory, name: &str, test_count: usize) {
    let script = get_repository_root().join(format!("tests/browser/{name}.test.js"));
    CommandOutput::from_command(directory.build_command("node").arg("--test-reporter=tap").arg(script))
        .assert_exit_code(0)
        .assert_output_contains(&format!("# pass {test_count}\n"));
}

/// A child process that is killed on drop.
struct ProcessGuard(Child);

impl Drop for ProcessGuard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Starts `cargo mira view --live`, and returns it with the URL that it prints.
fn start_live_server(directory: &TestDirectory) -> (ProcessGuard, String) {
    let mut command = directory.build_command(HOST_BINARY);
    command.args(["view", "--live", "--no-open"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = ProcessGuard(command.spawn().unwrap());
    let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, url)
}

#[cfg(unix)]
#[test]
#[ignore = "needs Chromium and Node"]
fn the_pages_work_in_chromium() {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", SECRET);
    let flags = ["--gate", "p95(latency_ms) <= 2000", "--out", "refunds.html"];
    directory.run_fixtures("reports::refunds", &flags).assert_exit_code(1);
    directory.run_mira(&["compare", "large", "small", "--out", "comparison.html"]).assert_exit_code(0);
    let mixed = "reports::hostile reports::coding reports::delegating reports::every_verdict verdicts::matrix";
    directory.run_fixtures(mixed, &["--max-retries", "0", "--out", "mixed.html"]).assert_exit_code(1);
    assert!(!directory.read("mixed.html").contains(SECRET));

    // The failures come last in the dataset, after a page written in dataset order would reach its size limit.
    directory
        .env("PASSING", 30)
        .env("FAILING", 4)
        .env("BYTES", 900_000)
        .run_fixtures("reports::bulk", &[])
        .assert_exit_code(1);
    let size =
        fs::copy(directory.list_runs().last().unwrap().join("report.html"), directory.path("large.html")).unwrap();
    assert!((23_000_000..=25_000_000).contains(&size), "{size}");
    run_browser_tests(&directory, "viewer", 11);
}

#[test]
#[ignore = "needs Chromium and Node"]
fn search_filters_and_navigation_work_in_chromium() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::booking", &["--out", "booking.html"]).assert_exit_code(1);
    directory.run_mira(&["compare", "terse", "chatty", "--out", "comparison.html"]).assert_exit_code(0);
    run_browser_tests(&directory, "navigation", 13);
}

#[test]
#[ignore = "needs Chromium and Node"]
fn labels_exported_from_the_viewer_calibrate_a_scorer() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::booking", &["--out", "booking.html"]).assert_exit_code(1);
    run_browser_tests(&directory, "labelling", 1);
    let args = ["calibrate", "--labels", "labels.jsonl", "--scorer", "contains(\"Booked\")", "--format", "json"];
    let calibration = directory.run_mira(&args).assert_exit_code(0).parse_json();
    assert_eq!(calibration["labels"], serde_json::json!({"used": 12, "changed": 0, "unmatched": 0, "not_judged": 0}));
    assert_eq!(calibration["agreement"], 11.0 / 12.0);
}

#[test]
#[ignore = "needs Chromium and Node"]
fn live_page_keeps_its_position_as_results_arrive() {
    let mut directory = TestDirectory::new();
    let mut command = directory.build_command(HOST_BINARY);
    command.args(["run", "--study-cmd", &build_study_command("reports::paused")]);
    let mut run = ProcessGuard(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until(|| !directory.list_runs().is_empty());
    let (_server, url) = start_live_server(&directory);
    run_browser_tests(directory.env("LIVE_URL", url), "live", 1);
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
}

#[test]
fn live_server_serves_only_the_page_and_its_data_under_a_random_path() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::passing", &[]).assert_exit_code(0);
    let [(_server, url), (_other_server, other_url)] = [(); 2].map(|()| start_live_server(&directory));
    let split_url = |url: &str| -> [String; 2] {
        let (port, token) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        [port, token.trim_end_matches('/')].map(str::to_owned)
    };
    let ([port, token], [_, other_token]) = (split_url(&url), split_url(&other_url));
    assert!(token.len() == 32 && token != other_token, "{url} {other_url}");

    let send_request = |method: &str, path: &str, headers: &str| {
        let (mut stream, mut response) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{headers}\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    };
    for (method, path, status) in [
        ("GET", format!("/{token}/"), "200"),
        ("GET", "/".to_owned(), "404"),
        ("GET", format!("/{other_token}/data"), "404"),
        ("GET", format!("/{token}/meta.json"), "404"),
        ("POST", format!("/{token}/data"), "405"),
    ] {
        assert_eq!(send_request(method, &path, "").split(' ').nth(1), Some(status), "{method} {path}");
    }
    let update = send_request("GET", &format!("/{token}/data"), "");
    let version = update.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    let unchanged = send_request("GET", &format!("/{token}/data"), &format!("If-None-Match: {version}\r\n"));
    assert_eq!(unchanged.lines().next(), Some("HTTP/1.1 304 Not Modified"));
}

#[test]
#[ignore = "needs Chromium, Node and the reference data"]
fn reference_tau_bench_failures_are_two_clicks_away() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("reports::tau_bench", &["--out", "tau-bench.html"])
        .assert_exit_code(1)
        .assert_output_contains("84 passed");
    run_browser_tests(&directory, "viewer", 1);
}

#[test]
fn saved_reports_match_report_command_output() {
    let mut directory = TestDirectory::new();
    directory.env("PASSING", 150).env("FAILING", 100).run_fixtures("reports::bulk", &[]).assert_exit_code(1);
    for format in ["json", "html"] {
        let saved = directory.read(directory.list_runs()[0].join(format!("report.{format}")));
        assert!(
            directory.run_mira(&["report", "--format", format]).assert_exit_code(0).stdout == saved,
            "{format} differs"
        );
    }
}

#[test]
fn view_renders_a_page_only_when_it_is_missing_or_stale() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::mixed", &[]).assert_exit_code(1);
    let page = directory.list_runs()[0].join("report.html");
    let saved = directory.read(&page);
    let viewed = || directory.read(directory.run_mira(&["view", "--no-open"]).assert_exit_code(0).stdout.trim_end());

    directory.write(&page, format!("{saved}kept"));
    assert!(viewed().ends_with("kept"));
    fs::File::options().write(true).open(&page).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(viewed() == saved, "older than the run");
    directory.write(&page, "<!doctype html>of another viewer");
    assert!(viewed() == saved, "of another viewer");
    fs::remove_file(&page).unwrap();
    assert!(viewed() == saved, "missing");
}

#[cfg(unix)]
#[test]
fn view_opens_the_page_in_the_browser() {
    let mut directory = TestDirectory::new();
    directory.run_fixtures("verdicts::passing", &[]).assert_exit_code(0);
    directory
        .env("BROWSER", "no-such-browser")
        .run_mira(&["view"])
        .assert_exit_code(0)
        .assert_output_contains("report.html")
        .assert_output_contains("no browser");

    // Using `rm` as the browser makes the invocation observable: it deletes the page.
    directory.env("BROWSER", "rm").run_mira(&["view"]).assert_exit_code(0);
    wait_until(|| !directory.list_runs()[0].join("report.html").exists());
}

#[test]
fn html_report_renders_despite_corrupt_transcript() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::delegating", &[]).assert_exit_code(1);
    let trial = fs::read_dir(directory.list_runs()[0].join("cases")).unwrap().next().unwrap().unwrap().path();
    directory.write(trial.join("transcript.json"), "{");
    directory
        .run_mira(&["report", "--format", "html"])
        .assert_exit_code(0)
        .assert_output_contains("cannot read")
        .assert_output_contains("A helper can look.");
}
