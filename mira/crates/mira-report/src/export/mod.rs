//! Exports trials as dataset rows and as OpenTelemetry traces.

mod dataset;
mod otlp;

pub use self::dataset::write_dataset_rows;
pub use self::otlp::write_otlp_traces;
