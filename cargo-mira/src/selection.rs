//! The flags that select cases, and how they are merged with a preset.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use mira::rules::Selection;

use crate::config::{Config, Preset};
use crate::error::Result;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Which cases")]
pub struct SelectionArgs {
    /// Only cases whose key, `eval/sample@target[axis=value]`, contains one of these strings
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Only these evals: comma-separated globs, in which `*` also matches `/`
    #[arg(long, value_name = "GLOBS")]
    evals: Vec<String>,
    /// Only these samples: comma-separated globs
    #[arg(long, value_name = "GLOBS")]
    samples: Vec<String>,
    /// Only these targets: comma-separated globs
    #[arg(long, value_name = "GLOBS")]
    targets: Vec<String>,
    /// Only samples with this tag; when repeated, with any of them
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Only these values of an axis; may be repeated for other axes
    #[arg(long, value_name = "NAME=A,B", value_parser = axis)]
    axis: Vec<(String, String)>,
    /// Use [presets.NAME] in mira.toml for the settings that no flag specifies
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// Only the first N selected samples of each eval
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Run each case N times, overriding the eval's setting
    #[arg(long, value_name = "N")]
    trials: Option<NonZeroUsize>,
    /// Use the seed N + i for trial i, overriding the eval's setting
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl SelectionArgs {
    pub fn preset(&self, config: &Config) -> Result<Preset> {
        self.preset.as_ref().map_or(Ok(Preset::default()), |name| Ok(config.get_preset(name)?.clone()))
    }

    /// Fills unset flags from an experiment's slice. The values then have the same precedence as flags.
    pub fn apply_defaults(&mut self, samples: &[String], targets: &[String], trials: Option<NonZeroUsize>) {
        if self.samples.is_empty() {
            self.samples = samples.to_vec();
        }
        if self.targets.is_empty() && self.axis.iter().all(|(name, _)| name != "target") {
            self.targets = targets.to_vec();
        }
        self.trials = self.trials.or(trials);
    }

    /// Returns the selection, with each flag overriding the preset's setting of the same name.
    pub fn resolve_selection(&self, config: &Config) -> Result<Selection> {
        let preset = self.preset(config)?;
        let flag_or = |flag: &[String], preset| if flag.is_empty() { preset } else { flag.to_vec() };
        let mut flag_axes: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, values) in &self.axis {
            flag_axes.entry(name.clone()).or_default().push(values.clone());
        }
        let mut axes = preset.axes;
        axes.extend(flag_axes);
        // The target is the first axis, so it can also be selected as the axis `target`.
        let targets = flag_or(&self.targets, axes.remove("target").unwrap_or(preset.targets));
        Ok(Selection {
            filters: self.filters.clone(),
            evals: flag_or(&self.evals, preset.evals),
            samples: flag_or(&self.samples, preset.samples),
            tags: flag_or(&self.tag, preset.tag),
            targets,
            axes,
            limit: self.limit.map(NonZeroUsize::get),
            trials: self.trials.map(NonZeroUsize::get),
            seed: self.seed,
        })
    }
}

fn axis(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, values) = text.split_once('=').ok_or("write the axis and its values, as in `effort=low,high`")?;
    Ok((name.trim().to_owned(), values.to_owned()))
}
