//! A support agent that looks up and refunds orders through an HTTP service. It does not depend on Mira.

use std::error::Error;

use rig::prelude::*;
use rig::providers::openai::OpenAIConfig;
use serde::Deserialize;
use serde_json::{Value, json};

const PROMPT_PATH: &str = "prompt.txt";
const MAX_TURNS: usize = 6;

/// The model and the order service that the agent uses.
pub struct AgentConfig {
    /// The base URL of an OpenAI-compatible API.
    pub model_url: String,
    /// The key of that API.
    pub api_key: String,
    /// The model's name.
    pub model: String,
    /// The base URL of the order service.
    pub orders_url: String,
}

/// Answers a customer's `question`.
pub async fn answer_question(config: AgentConfig, question: &str) -> Result<String, Box<dyn Error + Send + Sync>> {
    let today = jiff::ZonedDateTime::now().date().to_string();
    let model = OpenAIConfig::new(config.api_key).with_base_url(config.model_url).client().chat(config.model);
    let service = OrderService { client: reqwest::Client::new(), url: config.orders_url };
    let agent = AgentBuilder::new(model)
        .preamble(std::fs::read_to_string(PROMPT_PATH)?.replace("{today}", &today))
        .default_max_turns(MAX_TURNS)
        .tool(GetOrder(service.clone()))
        .tool(Refund { service, today })
        .build();
    Ok(agent.prompt(question).await?.output().to_string())
}

#[derive(Clone)]
struct OrderService {
    client: reqwest::Client,
    url: String,
}

struct GetOrder(OrderService);

#[derive(Deserialize)]
struct GetOrderArguments {
    number: u32,
}

impl Tool for GetOrder {
    const NAME: &str = "get_order";
    type Args = GetOrderArguments;
    type Output = Value;
    type Error = reqwest::Error;

    fn description(&self) -> String {
        "Returns an order's id and status.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]})
    }

    async fn call(&self, _: &mut ToolContext, arguments: Self::Args) -> reqwest::Result<Value> {
        self.0.client.get(format!("{}/orders/{}", self.0.url, arguments.number)).send().await?.json().await
    }
}

struct Refund {
    service: OrderService,
    today: String,
}

#[derive(Deserialize)]
struct RefundArguments {
    order_id: String,
}

impl Tool for Refund {
    const NAME: &str = "refund";
    type Args = RefundArguments;
    type Output = Value;
    type Error = reqwest::Error;

    fn description(&self) -> String {
        "Refunds the order with this id.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]})
    }

    async fn call(&self, _: &mut ToolContext, arguments: Self::Args) -> reqwest::Result<Value> {
        let request_id = uuid::Uuid::new_v4().to_string();
        let body = json!({"order_id": arguments.order_id, "date": self.today, "request_id": request_id});
        self.service.client.post(format!("{}/refunds", self.service.url)).json(&body).send().await?.json().await
    }
}
