//! The flags that limit a run's concurrency, duration and cost.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use mira::store::RunLimits;
use mira_protocol::limits::TrialLimits;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "How")]
pub struct Limits {
    /// Maximum number of concurrent trials [default: 8]
    #[arg(short = 'j', long, value_name = "N")]
    max_concurrent: Option<NonZeroUsize>,
    /// Maximum number of concurrent trials per provider, e.g. `anthropic=2,openai=4`
    #[arg(long, value_name = "PROVIDER=N", value_delimiter = ',', value_parser = parse_provider_limit)]
    provider_concurrency: Vec<(String, usize)>,
    /// Disable adaptive rate limiting; rate-limit errors are then retried like any other outage
    #[arg(long)]
    no_adaptive: bool,
    /// Maximum number of retries per trial after infrastructure errors [default: 4]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Fail a trial that runs longer than this, scoring included
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<f64>,
    #[arg(skip)]
    preset_timeout: Option<f64>,
    /// Stop starting trials after a failure that no gate can tolerate
    #[arg(long)]
    pub fail_fast: bool,
    /// Cap the run's spend at this many US dollars; with --resume, allow this much more
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub max_cost: Option<f64>,
    /// End and fail a trial whose subject costs more than this many US dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    max_trial_cost: Option<f64>,
    /// End and fail a trial whose subject uses more than this many tokens
    #[arg(long, value_name = "N")]
    max_trial_tokens: Option<NonZeroU64>,
    /// End and fail a trial whose subject makes more than this many model calls [default: 1000]
    #[arg(long, value_name = "N")]
    max_trial_calls: Option<NonZeroU64>,
    /// Treat a model call as an outage when its provider sends no data for this long [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    idle_timeout: Option<f64>,
}

impl Limits {
    pub fn with_preset_timeout(&self, timeout: Option<Duration>) -> Self {
        Self { preset_timeout: timeout.as_ref().map(Duration::as_secs_f64), ..self.clone() }
    }
}

impl From<&Limits> for RunLimits {
    fn from(flags: &Limits) -> Self {
        Self {
            max_concurrent: flags.max_concurrent,
            provider_concurrency: flags.provider_concurrency.clone(),
            no_adaptive: flags.no_adaptive,
            max_retries: flags.max_retries,
            timeout: flags.timeout,
            preset_timeout: flags.preset_timeout,
            max_cost: flags.max_cost,
            trial_limits: TrialLimits {
                max_cost_usd: flags.max_trial_cost,
                max_tokens: flags.max_trial_tokens.map(NonZeroU64::get),
                max_calls: flags.max_trial_calls.map(NonZeroU64::get),
            },
            idle_timeout: flags.idle_timeout,
        }
    }
}

fn parse_provider_limit(text: &str) -> Result<(String, usize), &'static str> {
    let cap = text.split_once('=').and_then(|(name, cap)| Some((name.trim().to_owned(), cap.trim().parse().ok()?)));
    cap.filter(|(_, cap)| *cap > 0).ok_or("write a provider and a number above 0, as in `openai=4`")
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| Duration::try_from_secs_f64(*seconds).is_ok_and(|timeout| !timeout.is_zero()))
        .ok_or("write a number of seconds above 0")
}

fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("write US dollars above 0, as in `2.50`; --replay spends nothing")
}
