//! Resolves a target's base URL and API key.

use std::collections::HashSet;
use std::sync::Mutex;

use reqwest::Url;

use super::wire::Api;
use mira_protocol::Target;
use mira_protocol::sync::lock;
use mira_protocol::target::{ANTHROPIC_KEY_VARS, AZURE_KEY_VARS, GEMINI_KEY_VARS, select_key_var};

/// The key variables whose value is sent as a bearer token, whichever header the caller used.
const BEARER_TOKEN_VARS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"];

/// The conventions of a provider's official clients.
#[derive(Debug)]
pub struct ProviderConventions {
    name: &'static str,
    public_url: Option<&'static str>,
    /// The environment variable that overrides the base URL.
    pub url_var: &'static str,
    /// The environment variables from which clients read an API key, the default first.
    pub key_vars: &'static [&'static str],
    /// The suffix that clients expect on a base URL.
    pub url_suffix: &'static str,
    /// The header that carries the API key.
    pub key_header: &'static str,
    /// The provider's default chat API.
    pub api: Api,
}

const OPENAI: ProviderConventions = ProviderConventions {
    name: "openai",
    public_url: Some("https://api.openai.com/v1"),
    url_var: "OPENAI_BASE_URL",
    key_vars: &["OPENAI_API_KEY"],
    url_suffix: "/v1",
    key_header: "authorization",
    api: Api::Completions,
};
/// The conventions of `AzureOpenAI` clients. Azure targets also serve the clients that follow those of OpenAI.
pub(crate) const AZURE: ProviderConventions = ProviderConventions {
    name: "azure",
    public_url: None,
    url_var: "AZURE_OPENAI_ENDPOINT",
    key_vars: AZURE_KEY_VARS,
    url_suffix: "",
    key_header: "api-key",
    api: Api::Completions,
};
const ANTHROPIC: ProviderConventions = ProviderConventions {
    name: "anthropic",
    public_url: Some("https://api.anthropic.com"),
    url_var: "ANTHROPIC_BASE_URL",
    key_vars: ANTHROPIC_KEY_VARS,
    url_suffix: "",
    key_header: "x-api-key",
    api: Api::Anthropic,
};
const GEMINI: ProviderConventions = ProviderConventions {
    name: "gemini",
    public_url: Some("https://generativelanguage.googleapis.com"),
    url_var: "GOOGLE_GEMINI_BASE_URL",
    key_vars: GEMINI_KEY_VARS,
    url_suffix: "",
    key_header: "x-goog-api-key",
    api: Api::Gemini,
};

/// An error from resolving a target's URL or API key.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RouteError {
    /// The target with this label has no base URL.
    #[error(
        "target {0} has no base URL; use `Target::openai`, `Target::anthropic` or `Target::gemini`, set AZURE_OPENAI_ENDPOINT for `Target::azure`, or call `.base_url(…)`"
    )]
    NoUrl(String),
    /// The base URL of the target with this label is not a valid HTTP or HTTPS URL.
    #[error("the base URL of target {0} is not an HTTP or HTTPS URL; expected a URL such as http://localhost:8080/v1")]
    BadUrl(String),
    /// The API key variable is unset or empty.
    #[error("target {label} has no API key; set {variable}")]
    NoKey {
        /// The target's label.
        label: String,
        /// The name of the environment variable.
        variable: String,
    },
}

/// A target with its resolved provider, base URL and API key variable.
#[derive(Debug)]
pub struct Route {
    /// The target.
    pub target: Target,
    /// The provider's conventions. Unknown providers are assumed to be OpenAI-compatible.
    pub provider: &'static ProviderConventions,
    base_url: Option<String>,
    /// The API key variable. The provider's default applies only if the target has no custom base URL.
    pub key_var: Option<String>,
    /// The ids of the finished replies that the trial has received on this route.
    reply_ids: Mutex<HashSet<String>>,
}

/// Returns the base URL that calls to `target` are forwarded to, if it has one.
pub fn resolve_base_url(target: &Target) -> Option<String> {
    Route::new(target).base_url
}

impl Route {
    /// Resolves the route of `target`, using the provider's defaults for unset values.
    pub fn new(target: &Target) -> Self {
        let known =
            [&OPENAI, &AZURE, &ANTHROPIC, &GEMINI].into_iter().find(|provider| provider.name == target.provider);
        let defaults = known.filter(|_| target.base_url.is_none());
        let default_url =
            defaults.and_then(|provider| read_variable(provider.url_var).or(provider.public_url.map(str::to_owned)));
        let default_key_var = defaults.filter(|_| !target.free).map(|it| select_key_var(it.key_vars).to_owned());
        Self {
            target: target.clone(),
            provider: known.filter(|provider| provider.name != AZURE.name).unwrap_or(&OPENAI),
            base_url: target.base_url.clone().or(default_url),
            key_var: target.key_var.clone().or(default_key_var),
            reply_ids: Mutex::default(),
        }
    }

    /// Returns the resolved base URL, if the target has one.
    pub fn get_base_url(&self) -> Option<&str> {
        self.base_url.as_deref()
    }

    /// Returns whether the target is a deployment of Azure OpenAI.
    pub fn is_azure(&self) -> bool {
        self.provider.api == Api::Completions
            && (self.target.provider == AZURE.name
                || self.key_var.as_deref().is_some_and(|name| AZURE.key_vars.contains(&name))
                || self.get_base_url().is_some_and(|url| url.contains(".openai.azure.com")))
    }

    /// Returns the header for the real API key. `caller_header` is the one in which the caller sent the placeholder.
    pub fn select_key_header(&self, caller_header: Option<&'static str>) -> &'static str {
        match self.key_var.as_deref() {
            Some(name) if BEARER_TOKEN_VARS.contains(&name) => "authorization",
            // Azure's deployment paths read a bearer token as an Entra token, never as an API key.
            Some(name) if name.contains("KEY") && self.is_azure() => AZURE.key_header,
            _ => caller_header.unwrap_or(self.provider.key_header),
        }
    }

    /// Records that the finished reply `id` was received. Returns `false` if it had been received before.
    pub(crate) fn register_reply(&self, id: &str) -> bool {
        id.is_empty() || lock(&self.reply_ids).insert(id.to_owned())
    }

    /// Returns whether the provider is OpenAI itself, rather than a compatible one.
    pub fn is_openai(&self) -> bool {
        self.target.provider == OPENAI.name
    }

    /// Returns whether a streamed completion on `path` reports usage only if the request asks for it.
    /// Azure accepts that option from API version 2024-09-01.
    pub fn needs_usage_option(&self, path: &str) -> bool {
        let version = path.split_once("api-version=").map(|(_, version)| version);
        self.is_openai() || (self.is_azure() && version.is_none_or(|version| version >= "2024-09"))
    }

    /// Returns whether the route has a base URL and any API key that it requires.
    pub fn is_configured(&self) -> bool {
        let is_public = self.get_base_url() == self.provider.public_url;
        self.base_url.is_some() && self.read_api_key().is_ok_and(|key| key.is_some() || !is_public)
    }

    /// Returns the provider URL for `path`, which may include a query. The result is under the base URL or,
    /// for Azure, under the resource's `/openai` path.
    pub fn build_url(&self, path: &str) -> Result<Url, RouteError> {
        let label = || self.target.label.clone();
        let base = self.base_url.as_ref().ok_or_else(|| RouteError::NoUrl(label()))?;
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| RouteError::BadUrl(label()))?;
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let base_path = url.path().trim_end_matches('/').to_owned();
        // Normalize `path` separately first, so that `..` cannot escape the base path.
        url.set_path(path);
        let path = if self.is_azure() { join_azure_path(&base_path, url.path()) } else { base_path + url.path() };
        url.set_path(&path);
        let get_name = |pair: &str| pair.split('=').next().map(str::to_owned);
        let request_pairs: Vec<_> = query.into_iter().flat_map(|query| query.split('&')).collect();
        let base_pairs = url.query().into_iter().flat_map(|query| query.split('&'));
        let base_pairs = base_pairs.filter(|pair| request_pairs.iter().all(|other| get_name(other) != get_name(pair)));
        let query = base_pairs.chain(request_pairs.iter().copied()).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }

    /// Reads the real API key from the environment, or returns `None` if the target needs none.
    pub fn read_api_key(&self) -> Result<Option<String>, RouteError> {
        let missing = |name: &String| RouteError::NoKey { label: self.target.label.clone(), variable: name.clone() };
        self.key_var.as_ref().map(|name| read_variable(name).ok_or_else(|| missing(name))).transpose()
    }
}

/// Joins `path` to an Azure `base_path`, which may be empty, `/openai/v1` or `/openai/deployments/NAME`.
fn join_azure_path(base_path: &str, path: &str) -> String {
    let resource_path = base_path.rsplit_once("/openai").map_or(base_path, |(prefix, _)| prefix);
    match path.split('/').nth(1) {
        Some("openai") => format!("{resource_path}{path}"),
        Some("deployments") => format!("{resource_path}/openai{path}"),
        _ if base_path.is_empty() => format!("/openai/v1{path}"),
        _ => format!("{base_path}{path}"),
    }
}

fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_url_cannot_escape_the_base_url() {
        let route = Route::new(&Target::new("t", "local", "m").base_url("http://127.0.0.1:1/api/?version=2"));
        let url = |path| route.build_url(path).unwrap().to_string();
        assert_eq!(url("/chat/completions?beta=true"), "http://127.0.0.1:1/api/chat/completions?version=2&beta=true");
        assert_eq!(url("/../%2e%2e/admin"), "http://127.0.0.1:1/api/admin?version=2");
    }

    #[test]
    fn azure_url_depends_on_the_base_url_and_the_client() {
        let deployment = "/openai/deployments/d/chat/completions?api-version=2";
        let cases = [
            ("", "/chat/completions", "/openai/v1/chat/completions"),
            ("/openai/v1/", "/responses", "/openai/v1/responses"),
            ("/openai/deployments/d?api-version=2", "/chat/completions", deployment),
            ("/openai/v1", "/deployments/d/chat/completions?api-version=2", deployment),
            ("/openai/deployments/other?api-version=1", deployment, deployment),
            ("", deployment, deployment),
        ];
        for (base, path, expected) in cases {
            let route = Route::new(&Target::azure("d").base_url(format!("http://127.0.0.1:1{base}")));
            assert_eq!(route.build_url(path).unwrap().as_str(), format!("http://127.0.0.1:1{expected}"));
        }
    }

    #[test]
    fn api_key_is_sent_only_to_the_configured_url() {
        assert!(Route::new(&Target::new("t", "openai", "m").base_url("http://127.0.0.1:1")).key_var.is_none());
        assert!(matches!(
            Route::new(&Target::cloud("groq", "m", "GROQ_API_KEY")).build_url("/"),
            Err(RouteError::NoUrl(_))
        ));
    }
}
