//! Recording a server and a client that use the official MCP SDK, with and without the handshake of older revisions.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::*;

struct ServerProcess(Child);

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn create_project(connection_mode: &str) -> OrderProject {
    let mut project = OrderProject { fixture: "orders::mcp", ..OrderProject::new(1) };
    project.directory.env("TEST_SERVICE_URL", "").env("TEST_MCP_MODE", connection_mode);
    project
}

/// Records, replays on a later date, and records only a changed tool call, which needs the deferred handshake.
fn record_and_replay(mut project: OrderProject) {
    project.run(&["--record"]).assert_exit_code(0);
    project.backdate_recordings();
    project.run(&["--replay"]).assert_exit_code(0);
    assert_eq!(project.read_first_trial("result.json")["transcript"]["tool_calls"], json!(["get_order", "refund"]));
    assert_eq!(
        (project.directory.read("effects.txt").as_str(), project.count_requests().0),
        ("get_order\nrefund\n", 3)
    );

    project.directory.env("TEST_BUG", "wrong_id");
    project.run(&["--replay"]).assert_exit_code(1).assert_output_contains("[fresh UUID]");
    project.run(&["--record=missing"]).assert_exit_code(0);
    assert_eq!(project.directory.read("effects.txt"), "get_order\nrefund\nrefund\n");
    assert_eq!(project.count_requests().0, 4);
}

fn record_and_replay_over_http(connection_mode: &str) {
    let mut project = create_project(connection_mode);
    let mut command = project.directory.build_command("python");
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/agents/mcp_server.py"), "http"]).stdout(Stdio::piped());
    let mut server = ServerProcess(command.spawn().unwrap());
    let port = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    project.directory.env("TEST_SERVICE_URL", format!("http://127.0.0.1:{port}/mcp"));
    record_and_replay(project);
}

#[test]
#[ignore = "needs Python with the mcp package"]
fn http_without_handshake() {
    record_and_replay_over_http("auto");
}

#[test]
#[ignore = "needs Python with the mcp package"]
fn http_with_handshake() {
    record_and_replay_over_http("legacy");
}

#[test]
#[ignore = "needs Python with the mcp package"]
fn stdio_without_handshake() {
    record_and_replay(create_project("auto"));
}

#[test]
#[ignore = "needs Python with the mcp package"]
fn stdio_with_handshake() {
    record_and_replay(create_project("legacy"));
}
