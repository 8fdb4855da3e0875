//! The `cargo-mira` program.

fn main() -> std::process::ExitCode {
    cargo_mira::main()
}
