//! Evals whose subject is a subprocess.

use mira::scorer::{contains, not_contains};
use mira::{CliSubject, Eval, eval};

fn create_shell_subject(script: &str) -> CliSubject {
    CliSubject::new("sh").args(["-c", script])
}

/// The first attempt writes its work directory and the ids of the study's and its own processes to `$NOTE`, then hangs.
#[eval]
fn endless() -> Eval {
    let script = r#"
        cat > prompt; test -e "$NOTE" && exit 1
        sleep 600 & same_group=$!
        setsid sh -c 'echo "$PWD $* $$" > "$NOTE"; exec sleep 600' sh $PPID $$ $same_group &
        wait"#;
    Eval::new("endless")
        .sample("s", "?")
        .subject(create_shell_subject(script).stdin_prompt())
        .scorer(contains("42"))
        .build()
}

#[eval]
fn crashing() -> Eval {
    Eval::new("crashing")
        .sample("s", "?")
        .subject(create_shell_subject("echo no disk >&2; exit 3"))
        .scorer(not_contains("sorry"))
        .build()
}

#[eval]
fn missing() -> Eval {
    let eval = Eval::new("missing").sample("s", "?").subject(CliSubject::new("./no-such-agent"));
    eval.scorer(not_contains("sorry")).allow_errors().build()
}

/// Prints the API key repeatedly, so that any truncation point falls inside an occurrence.
#[eval]
fn leaky() -> Eval {
    let script = r#"yes "$MY_API_KEY" | tr -d '\n' | head -c 600000 >&2; echo 42"#;
    Eval::new("leaky")
        .sample("s", "?")
        .subject(create_shell_subject(script).pass_env("MY_API_KEY"))
        .scorer(contains("42"))
        .build()
}
