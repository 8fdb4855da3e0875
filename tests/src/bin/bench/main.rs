//! The benchmark. Measures each workload on Mira, on the installed peers and at its lower bound, interleaved.

mod builds;
mod lower_bounds;
mod measure;
mod scratch;
mod usage_wrapper;
mod workloads;

use clap::Parser;

use builds::BuildCache;

/// Prints a Markdown table of medians. Run it through `scripts/bench`, on an idle machine.
#[derive(Parser)]
struct Args {
    /// The workloads to run, by number; all by default
    workloads: Vec<u32>,
    /// Number of runs per candidate
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Exclude the peers
    #[arg(long)]
    alone: bool,
}

fn main() {
    if usage_wrapper::run_if_requested() {
        return;
    }
    let args = Args::parse();
    let builds = BuildCache::new(!args.alone);
    println!("| Workload | Contender | Seconds | × ours | Peak MB | Note |\n|---|---|---:|---:|---:|---|");
    for (number, workload) in workloads::ALL {
        if args.workloads.is_empty() || args.workloads.contains(number) {
            workload(&builds).into_iter().for_each(|benchmark| benchmark.run(*number, args.rounds));
        }
    }
    scratch::delete_all();
}
