//! The numbered workloads. A plain case returns "42" immediately and has two scorers.

mod development;
mod endpoint;
mod endpoint_limits;
mod execution;
mod history;
mod saved_runs;
mod sdks;
mod tasks;
mod unusual;
mod viewer;
mod watch;

use crate::builds::BuildCache;
use crate::measure::Benchmark;

type Workload = fn(&BuildCache) -> Vec<Benchmark>;

pub const ALL: &[(u32, Workload)] = &[
    (1, execution::benchmark_plain_cases),
    (2, execution::benchmark_many_cases),
    (3, execution::benchmark_concurrency),
    (4, execution::benchmark_rate_limits),
    (4, endpoint_limits::benchmark_small_bursts),
    (5, execution::benchmark_long_transcripts),
    (6, sdks::benchmark_concurrency),
    (7, execution::benchmark_subprocesses),
    (8, development::benchmark_cargo_test),
    (9, development::benchmark_nextest),
    (10, development::benchmark_compilation),
    (11, endpoint::benchmark_calls),
    (12, viewer::benchmark_page_load),
    (13, saved_runs::benchmark_commands),
    (14, unusual::benchmark_all),
    (15, sdks::benchmark_plain_cases),
    (16, endpoint_limits::benchmark_long_conversations),
    (17, endpoint_limits::benchmark_long_stream),
    (18, tasks::benchmark_tasks),
    (19, sdks::benchmark_replay),
    (20, watch::benchmark_watch),
    (21, history::benchmark_history),
];
