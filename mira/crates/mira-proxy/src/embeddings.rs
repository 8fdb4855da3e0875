//! Requests text embeddings from OpenAI-compatible servers and from Gemini.

use std::sync::Arc;

use hyper::Method;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::ChatRequestError;
use super::exchange::{CallOutcome, HttpRequest};
use super::route::Route;
use super::session::CallerContext;
use super::trial::TrialProxy;
use super::wire::Api;
use mira_protocol::Target;

impl TrialProxy {
    /// Returns the embedding of each of `texts` from the model of `target`. Outages are retried.
    pub async fn request_embeddings(&self, target: &Target, texts: &[&str]) -> Result<Vec<Vec<f64>>, ChatRequestError> {
        const JSON: &str = "application/json";
        let route = Arc::new(Route::new(target));
        let (path, body) = build_request(route.provider.api, &target.model, texts);
        let request =
            HttpRequest { method: Method::POST, path, content_type: JSON.to_owned(), body: body.to_string().into() };
        let mut caller = CallerContext { retries_outages: true, ..CallerContext::default() };
        caller.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let call = self.session.send_request(&route, request, caller).await?;
        match &call.outcome {
            CallOutcome::Outage(outage) => Err(ChatRequestError::Outage(outage.clone())),
            CallOutcome::Rejected(reason) => Err(ChatRequestError::Rejected(reason.clone())),
            _ => parse_response(&call.response.body).filter(|vectors| vectors.len() == texts.len()).ok_or_else(|| {
                ChatRequestError::Rejected(format!("the response does not contain {} embeddings", texts.len()))
            }),
        }
    }
}

/// Returns the path and the body of a request for the embedding of each of `texts`.
fn build_request(api: Api, model: &str, texts: &[&str]) -> (String, Value) {
    if api != Api::Gemini {
        return ("/embeddings".to_owned(), json!({"model": model, "input": texts}));
    }
    let model = format!("models/{}", model.trim_start_matches("models/"));
    let requests: Value =
        texts.iter().map(|text| json!({"model": model, "content": {"parts": [{"text": text}]}})).collect();
    (format!("/v1beta/{model}:batchEmbedContents"), json!({"requests": requests}))
}

/// Returns the vectors in a response `body` of either format, in the order of the request's texts.
fn parse_response(body: &[u8]) -> Option<Vec<Vec<f64>>> {
    #[derive(Deserialize)]
    struct Response {
        #[serde(alias = "embeddings")]
        data: Vec<Embedding>,
    }
    #[derive(Deserialize)]
    struct Embedding {
        #[serde(default)]
        index: usize,
        #[serde(alias = "values")]
        embedding: Vec<f64>,
    }

    let Response { mut data } = serde_json::from_slice(body).ok()?;
    data.sort_by_key(|item| item.index);
    Some(data.into_iter().map(|item| item.embedding).collect())
}
