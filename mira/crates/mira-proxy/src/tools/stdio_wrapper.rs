//! The command that an agent starts in place of a stdio MCP server.
//!
//! The command is the study's own executable, because no other program of Mira need be installed. It posts each
//! message to the service's URL, where the study replays it or passes it to the real server.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::json_rpc::Message;

const WRAPPER_FLAG: &str = "--mira-mcp-wrapper";

/// Whether this executable checks for [`WRAPPER_FLAG`]. If not, starting it again would run its evals.
static IS_SUPPORTED: AtomicBool = AtomicBool::new(false);

/// If this process was started as the wrapper command of a stdio MCP server, serves that protocol and exits.
///
/// `mira_harness::main!` and `Study::serve` call this function. Call it first in any other `main`, or in one that
/// parses its own arguments.
pub fn run_mcp_wrapper_if_requested() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == WRAPPER_FLAG) {
        relay_messages(&arguments.next().unwrap_or_default().to_string_lossy());
        std::process::exit(0);
    }
    IS_SUPPORTED.store(true, Relaxed);
}

/// Returns the wrapper's program and arguments for the service at `url`, or `None` if this executable has no wrapper.
pub fn build_command(url: &str) -> Option<Vec<String>> {
    let program = std::env::current_exe().ok().filter(|_| IS_SUPPORTED.load(Relaxed))?;
    Some(vec![program.to_string_lossy().into_owned(), WRAPPER_FLAG.to_owned(), url.to_owned()])
}

fn relay_messages(url: &str) {
    let relay_message = |line: Vec<u8>| match post_message(url, &line) {
        Ok(response) if response.is_empty() => {}
        Ok(response) => drop(io::stdout().lock().write_all(&[&response[..], b"\n"].concat())),
        Err(error) => {
            eprintln!("error: cannot reach the trial's MCP service: {error}");
            std::process::exit(1);
        }
    };
    std::thread::scope(|scope| {
        for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
            // Requests run in parallel. A notification is delivered before the next message.
            match Message::parse(&line).map(|message| message.id.is_some()) {
                Some(true) => drop(scope.spawn(move || relay_message(line))),
                Some(false) => relay_message(line),
                None => {}
            }
        }
    });
}

/// Posts `message` to the loopback `url`, and returns the response body.
fn post_message(url: &str, message: &[u8]) -> io::Result<Vec<u8>> {
    let address = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
    let (address, token) = address.ok_or(io::ErrorKind::InvalidInput)?;
    let mut stream = TcpStream::connect(address)?;
    let head = format!("POST /{token} HTTP/1.0\r\ncontent-length: {}\r\n\r\n", message.len());
    stream.write_all(&[head.as_bytes(), message].concat())?;
    let mut response = Vec::new();
    stream.read_to_end(&mut response)?;
    let is_success = response.get("HTTP/1.0 ".len()) == Some(&b'2');
    let head_length = memchr::memmem::find(&response, b"\r\n\r\n").filter(|_| is_success);
    Ok(response.split_off(head_length.ok_or_else(|| io::Error::other("the trial has ended"))? + 4))
}
