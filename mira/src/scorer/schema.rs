//! The JSON Schema scorer.

use std::error::Error;

use jsonschema::{Retrieve, Uri};
use serde_json::Value;

use super::Scorer;
use super::check::{CheckOutcome, build_validated_scorer};
use super::formatting::{format_json, format_list, format_parameter, quote_text};
use super::json::parse_response_json;
use mira_protocol::text::truncate_text;

const MAX_REPORTED_ERRORS: usize = 5;

/// Rejects all external references. Another crate could enable the `jsonschema` features that fetch them.
struct RejectingRetriever;

impl Retrieve for RejectingRetriever {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        Err("other documents are never fetched, so copy it into `$defs`".into())
    }
}

/// Passes if the response is JSON that validates against `schema`, including its `format` keywords.
///
/// Requires the `json-schema` feature. External documents are never fetched, so a `$ref` to one is a load error.
pub fn json_schema(schema: impl Into<Value>) -> Box<dyn Scorer> {
    let schema = schema.into();
    let validator =
        jsonschema::options().with_retriever(RejectingRetriever).should_validate_formats(true).build(&schema);
    let validator = validator
        .map_err(|error| format!("its schema is not valid ({}); correct it", truncate_text(&error.to_string(), 400)));
    build_validated_scorer(
        format!("json_schema({})", format_parameter(&schema)),
        validator,
        |validator, _, transcript| {
            let response = parse_response_json(transcript)?;
            if validator.is_valid(&response) {
                return Ok(CheckOutcome::pass("found JSON that fits the schema"));
            }
            let errors = validator.iter_errors(&response).take(MAX_REPORTED_ERRORS).map(|error| {
                let value = format_json(error.instance());
                format!(
                    "at {}: {}",
                    quote_text(error.instance_path().as_str()),
                    error.masked_with(truncate_text(&value, 60))
                )
            });
            Ok(CheckOutcome::mismatch("JSON that fits the schema", format_list(errors)))
        },
    )
}
