//! The `mira` binary.

fn main() -> std::process::ExitCode {
    cargo_mira::main()
}
