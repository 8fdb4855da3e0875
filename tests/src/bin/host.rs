//! `cargo mira`, built for the tests.

fn main() -> std::process::ExitCode {
    cargo_mira::main()
}
