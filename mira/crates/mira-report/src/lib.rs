//! Report writers for saved runs, with one module per format. They stream their output and compute no verdicts.

mod calibration;
mod case;
mod causes;
mod classification;
mod compared_runs;
mod csv;
mod detail;
mod experiment;
mod export;
mod history;
mod html;
mod import;
mod json;
mod jsonl;
mod junit;
mod markdown;
mod pairwise;
mod sections;
mod shared_causes;
mod table;
mod terminal;

pub use self::csv::{write_comparison_csv, write_csv};
pub use calibration::{
    render_calibration_terminal, write_calibration_html, write_calibration_json, write_calibration_markdown,
};
pub use case::render_case;
pub use compared_runs::ComparedRuns;
pub use experiment::Experiment;
pub use export::{write_dataset_rows, write_otlp_traces};
pub use history::{History, SUMMARY_FILE, save_history_summary, write_history_json};
pub use html::{
    is_current_html, write_comparison_html, write_history_html, write_html, write_json_and_html, write_live_html,
    write_live_update,
};
pub use import::{ImportError, ImportSummary, Importer, SkipReason};
pub use json::{write_comparison_json, write_experiment_json, write_json};
pub use jsonl::write_jsonl;
pub use junit::write_junit;
pub use markdown::{write_comparison_markdown, write_experiment_markdown, write_history_markdown, write_markdown};
pub use pairwise::PairwiseReport;
pub use table::format_table;
pub use terminal::{render_comparison_terminal, render_experiment_terminal, render_history_terminal, render_terminal};
