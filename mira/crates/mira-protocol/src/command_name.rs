//! The command that the user types to start Mira, for messages that suggest a next step.

use std::sync::LazyLock;

/// The spelling in which messages are written.
pub const CARGO_COMMAND: &str = "cargo mira";

/// Returns the command that starts this executable. Projects in other languages have `mira`, and may have no Cargo.
pub fn get_command_name() -> &'static str {
    static NAME: LazyLock<&str> = LazyLock::new(|| {
        let path = std::env::current_exe().unwrap_or_default();
        if path.file_stem().is_none_or(|name| name != "mira") {
            CARGO_COMMAND
        } else if path.iter().any(|component| component == "node_modules") {
            // Without the flag, npx offers to download an unrelated package named `mira` if this one is missing.
            "npx --no-install mira"
        } else {
            "mira"
        }
    });
    &NAME
}

/// Replaces [`CARGO_COMMAND`] in `message` with [`get_command_name`].
pub fn adapt_commands(message: &str) -> String {
    message.replace(CARGO_COMMAND, get_command_name())
}
