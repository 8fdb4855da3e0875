//! Provides a mock model provider, and compiles and runs the manual's Rust examples as doctests.

pub mod provider;

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    getting_started: "../../docs/getting-started.md",
    models: "../../docs/models.md",
    calibration: "../../docs/calibration.md",
    recordings: "../../docs/recordings.md",
    readme: "../../README.md",
    verdicts: "../../docs/verdicts.md",
    authoring: "../../docs/authoring.md",
    subjects: "../../docs/subjects.md",
    coding_agents: "../../docs/coding-agents.md",
    datasets: "../../docs/datasets.md",
    judges: "../../docs/judges.md",
    scorers: "../../docs/scorers.md",
    snapshots: "../../docs/snapshots.md",
    traces: "../../docs/traces.md",
    spend: "../../docs/spend.md",
    testing: "../../docs/testing.md",
}
