//! Takes the URL of a server that is both the provider and an OTLP collector, the instructions and the question.

use std::convert::Infallible;
use std::error::Error;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::trace::SdkTracerProvider;
use rig::prelude::*;
use rig::providers::openai::OpenAIConfig;
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

struct Temperature;

impl Tool for Temperature {
    const NAME: &str = "temperature";
    type Args = Value;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Returns the temperature in a city.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"city": {"type": "string"}}})
    }

    async fn call(&self, _: &mut ToolContext, arguments: Value) -> Result<String, Infallible> {
        Ok(if arguments["city"] == "Oslo" { "-3 degrees" } else { "14 degrees" }.to_owned())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [url, instructions, question] = [1, 2, 3].map(|index| std::env::args().nth(index).expect("three arguments"));
    let exporter = SpanExporter::builder().with_http().with_protocol(Protocol::HttpJson);
    let exporter = exporter.with_endpoint(format!("{url}/traces")).build()?;
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("capture"));
    // Source locations are paths of this machine.
    tracing_subscriber::registry().with(LevelFilter::INFO).with(layer.with_location(false)).init();

    let model = OpenAIConfig::new("made-up").with_base_url(url).client().chat("small");
    let agent = AgentBuilder::new(model).preamble(instructions).default_max_turns(3).tool(Temperature);
    let agent = agent.record_content_telemetry(true).build();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(agent.prompt(question).into_future())?;
    Ok(provider.shutdown()?)
}
