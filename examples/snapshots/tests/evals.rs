//! The agent's behaviour, as snapshots in `tests/snapshots/`.

use example_snapshots::{Shop, answer};
use mira::serde_json::json;
use mira::{Eval, Recorder, Subject, eval, subject_fn};
use mira_harness::{Snapshot, snapshot};

#[eval]
fn conversations() -> Eval {
    Eval::new("conversations")
        .sample("vague", "I want my money back.")
        .sample("expensive", "The desk from order #1002 is scratched.")
        .subject(agent())
        .scorer(snapshot())
        .build()
}

/// The payment id differs between runs, so it is redacted.
#[eval]
fn refunds() -> Eval {
    Eval::new("refunds")
        .sample("cheap", "Order #1001 arrived broken.")
        .subject(agent())
        .scorer(Snapshot::new().redact(r"payment-\d+", "[payment]").scorer())
        .build()
}

/// Only tool calls are compared, so the wording may change.
#[eval]
fn actions() -> Eval {
    Eval::new("actions")
        .sample("unknown", "Please refund order #9999.")
        .subject(agent())
        .scorer(Snapshot::new().tool_calls_only().scorer())
        .build()
}

fn agent() -> impl Subject {
    subject_fn(|sample, _| async move {
        let shop = RecordingShop(Recorder::new("support", "1"));
        shop.0.agent(answer(&sample.input[0], &shop));
        shop.0.transcript()
    })
}

struct RecordingShop(Recorder);

impl Shop for RecordingShop {
    fn price(&self, order: &str) -> Option<u32> {
        let price = [("#1001", 25), ("#1002", 240)].into_iter().find(|(id, _)| *id == order).map(|(_, price)| price);
        self.0.tool("price", json!({"order": order}), json!(price).to_string());
        price
    }

    fn refund(&self, order: &str, dollars: u32) -> String {
        let payment = format!("payment-{}", mira::now_unix());
        self.0.tool("refund", json!({"order": order, "dollars": dollars}), &payment);
        payment
    }

    fn escalate(&self, order: &str, reason: &str) {
        self.0.tool("escalate", json!({"order": order, "reason": reason}), "queued");
    }
}

mira_harness::main!();
