//! The specification of a run: command-line flags merged over the settings of a previous run.

use mira::protocol::{Mode, Settings};
use mira::rules::Plan;
use mira::store::{RunLimits, RunMeta, SourceSnapshot};
use mira::{Exit, Launch};
use mira_protocol::secrets;
use mira_protocol::text::quote_shell_word;
use mira_runner::driver::{Driver, DriverError, RunConfig, StudySet};

use crate::cli::Cli;
use crate::error::{CommandError, Result};
use crate::limits::Limits;
use crate::run_context::RunContext;
use crate::session::HostSession;
use crate::studies::{self, StudyArgs};
use crate::{provenance, source_snapshot};

#[derive(Debug, thiserror::Error)]
enum RunSpecError {
    #[error("the run set {0} to a secret, which was not saved; set that environment variable again")]
    SecretNotSaved(String),
    #[error("{cause}\nFor the command, type `cargo mira {command}`.")]
    MistypedCommand { cause: DriverError, command: String },
    #[error(
        "`{word}` is not a command, and as a filter it selects cases that could cost money; \
             to run them, use `cargo mira run {}`{hint}",
        quote_shell_word(word)
    )]
    PaidImplicitRun { word: String, hint: String },
}

impl CommandError for RunSpecError {
    fn exit_code(&self) -> Exit {
        if let Self::MistypedCommand { cause, .. } = self { cause.exit_status() } else { Exit::Usage }
    }
}

impl CommandError for mira::rules::GateScopeError {}

impl CommandError for DriverError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

pub struct RunSpec<'a> {
    pub config: RunConfig,
    /// The filter that took the position of a command, if any.
    pub implicit_filter: Option<String>,
    /// Whether `config.env` was read from a saved run.
    pub is_env_stored: bool,
    context: &'a RunContext<'a>,
    studies: StudyArgs,
    /// Whether a resumed run continues under its last cost cap, instead of the default in `mira.toml`.
    keeps_saved_cap: bool,
}

/// A validated plan on started studies. The field order drops the studies before their runtime.
pub struct PlannedRun {
    pub driver: Driver,
    pub meta: RunMeta,
    pub sources: SourceSnapshot,
    pub session: HostSession,
}

impl<'a> RunSpec<'a> {
    /// Merges the flags over the settings in `previous`. For a new run, `previous` has default values.
    pub fn new(
        context: &'a RunContext<'a>,
        previous: &RunMeta,
        is_resumed: bool,
        studies: &StudyArgs,
        limits: &Limits,
    ) -> Result<Self> {
        let (project, saved) = (context.project, RunConfig::from_meta(previous));
        let studies = saved.studies.map_or_else(|| studies.clone(), |saved| studies.merge_over(saved.into()));
        let gates = context.resolve_gates(saved.gates)?;
        let run_limits = RunLimits::from(limits).merge_over(saved.limits);
        let mut options = run_limits.to_engine_options();
        options.fail_fast = limits.fail_fast.then(|| gates.clone());
        options.target_timeouts = project.config.collect_timeouts();
        let group_by = context.args.output.group_by.clone().or(saved.group_by);
        let config = RunConfig { gates, options, limits: run_limits, studies: None, group_by, ..saved };
        let keeps_saved_cap = is_resumed && limits.max_cost.is_none() && previous.limits.max_cost.is_some();
        Ok(Self { config, implicit_filter: None, is_env_stored: true, context, studies, keeps_saved_cap })
    }

    /// Builds the studies, and returns the commands that start them.
    pub fn build_launches(&self) -> Result<Vec<Launch>> {
        studies::trust::authorize_variables(&self.config.env, self.is_env_stored, self.context.project)?;
        let mut env = Vec::new();
        for (name, value) in &self.config.env {
            if !secrets::is_masked(value) {
                env.push((name.into(), value.into()));
            } else if std::env::var_os(name).is_none() {
                return Err(RunSpecError::SecretNotSaved(name.clone()).into());
            }
        }
        let mut launches = studies::build_launches(&self.studies, self.context.project, self.context.verbosity.quiet)?;
        launches.iter_mut().for_each(|launch| launch.env.extend(env.iter().cloned()));
        Ok(launches)
    }

    /// Starts `launches`, and returns them with the complete configuration of the run.
    pub fn start_studies(&self, launches: &[Launch]) -> Result<(HostSession, StudySet, RunConfig)> {
        let RunContext { project, verbosity, .. } = *self.context;
        let mut config = RunConfig {
            studies: Some(self.studies.to_saved(project)?.into()),
            environment: provenance::collect_environment(&project.config, project.root()?, &project.results_dir()?),
            ..self.config.clone()
        };
        project.config.apply_default_limits(&mut config);
        if self.keeps_saved_cap {
            config.options.max_cost_usd = None;
        }
        let settings = Settings { mode: config.mode, ..Settings::default() };
        let (session, studies) = HostSession::start(launches, project, settings, verbosity)?;
        Ok((session, studies, config))
    }

    /// Starts `launches` and validates the plan, before any cost is incurred.
    pub fn plan_run(&self, launches: &[Launch]) -> Result<PlannedRun> {
        let (project, output_file) = (self.context.project, self.context.args.output.get_output_file());
        let (root, results_directory) = (project.root()?, project.results_dir()?);
        let (started, files) = std::thread::scope(|scope| {
            let files =
                scope.spawn(|| source_snapshot::hash_source_files(root, &results_directory, output_file, launches));
            (self.start_studies(launches), files.join().expect("hashing files does not panic"))
        });
        let (session, studies, config) = started?;
        let mut driver = Driver::new(studies, config);
        self.context.check_baseline(&driver.plan)?;
        self.config.gates.check_scopes(&driver.plan, self.studies.is_unset() && project.config.launchers.is_empty())?;
        let meta = match driver.validate_plan() {
            Err(cause @ DriverError::NothingSelected(_))
                if let Some(command) =
                    self.config.selection.filters.first().and_then(|word| Cli::suggest_command(word)) =>
            {
                return Err(RunSpecError::MistypedCommand { cause, command: command.to_string() }.into());
            }
            meta => meta?,
        };
        self.check_implicit_run(&driver.plan)?;
        let sources = SourceSnapshot { files, base_urls: source_snapshot::hash_base_urls(&driver.plan, launches) };
        Ok(PlannedRun { driver, meta, sources, session })
    }

    /// Returns an error if a mistyped command would start a paid run.
    fn check_implicit_run(&self, plan: &Plan) -> Result<(), RunSpecError> {
        let Some(word) = self.implicit_filter.as_ref().filter(|_| self.config.mode != Mode::Replay) else {
            return Ok(());
        };
        let could_spend =
            |&case| plan.target(case).available && (plan.target(case).is_paid() || plan.eval(case).has_paid_scorer);
        if !plan.cases.iter().any(could_spend) {
            return Ok(());
        }
        let hint = Cli::suggest_command(word).map(|command| format!("\nFor the command, type `cargo mira {command}`."));
        Err(RunSpecError::PaidImplicitRun { word: word.clone(), hint: hint.unwrap_or_default() })
    }
}
