//! The experiment plan file: treatments, their shared case selection, and the baseline.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::commands::run::RunArgs;
use crate::config::{ConfigError, TomlFile, format_suggestion, values};
use crate::error::Result;

/// A `study` value with one of these extensions is a file to run. Any other value is the expected study name.
const STUDY_FILE_EXTENSIONS: [&str; 5] = ["rs", "py", "mjs", "js", "ts"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExperimentPlan {
    study: Option<String>,
    launcher: Option<String>,
    preset: Option<String>,
    #[serde(default)]
    slice: Slice,
    #[serde(default)]
    pub treatments: Vec<PlannedTreatment>,
    #[serde(default)]
    compare: Compare,
    #[serde(skip)]
    study_file: Option<PathBuf>,
    /// The original text of the plan file.
    #[serde(skip)]
    pub text: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Slice {
    #[serde(deserialize_with = "values::list")]
    samples: Vec<String>,
    #[serde(deserialize_with = "values::list")]
    targets: Vec<String>,
    #[serde(deserialize_with = "values::count")]
    trials: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannedTreatment {
    pub name: String,
    #[serde(default, deserialize_with = "values::labels")]
    pub env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Compare {
    baseline: Option<String>,
    group_by: Option<String>,
}

impl ExperimentPlan {
    /// Reads and validates a plan. Relative paths are made absolute, since a study has its own working directory.
    pub fn read(path: &Path) -> Result<Self> {
        let file = TomlFile::read(path)?;
        let mut plan = Self { text: file.text().to_owned(), ..file.parse()? };
        plan.validate(&file)?;
        let path =
            std::path::absolute(path).map_err(|cause| ConfigError::Unreadable { path: path.to_owned(), cause })?;
        let resolve_path = |relative: &str| path.with_file_name(relative).components().collect::<PathBuf>();
        for value in plan.treatments.iter_mut().flat_map(|treatment| treatment.env.values_mut()) {
            if value.starts_with("./") || value.starts_with("../") {
                let slash = if value.ends_with('/') { "/" } else { "" };
                *value = format!("{}{slash}", resolve_path(value).display());
            }
        }
        let is_file = |study: &mut String| {
            study.rsplit_once('.').is_some_and(|(_, extension)| STUDY_FILE_EXTENSIONS.contains(&extension))
        };
        plan.study_file = plan.study.take_if(is_file).map(|study| resolve_path(&study));
        if plan.study_file.is_some() && plan.launcher.is_some() {
            return Err(file
                .error_at(&["launcher"], "`study` already names a file to run; keep one of the two")
                .into());
        }
        Ok(plan)
    }

    fn validate(&self, file: &TomlFile) -> Result<(), ConfigError> {
        let to_plan_error = |message: &str| Err(file.error_at(&[], message));
        if self.treatments.is_empty() {
            return to_plan_error("there is no treatment; add a `[[treatments]]` table with a `name` for each");
        }
        let mut names = HashSet::new();
        for (index, PlannedTreatment { name, env }) in self.treatments.iter().enumerate() {
            if name.trim().is_empty() || !names.insert(name) {
                return to_plan_error(&format!("treatment {} needs a `name` of its own, and has `{name}`", index + 1));
            }
            let is_invalid = |(name, value): &(&String, &String)| {
                name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
            };
            if let Some((variable, _)) = env.iter().find(is_invalid) {
                return to_plan_error(&format!(
                    "the treatment `{name}` sets `{variable}`, which is not a valid environment variable"
                ));
            }
        }
        match &self.compare.baseline {
            Some(baseline) if !names.contains(baseline) => {
                let hint = format_suggestion(baseline, self.treatments.iter().map(|treatment| treatment.name.as_str()));
                Err(file.error_at(&["compare", "baseline"], &format!("no treatment is named `{baseline}`; {hint}")))
            }
            _ => Ok(()),
        }
    }

    /// Returns the name of the baseline treatment: `compare.baseline`, or else the first treatment.
    pub fn baseline(&self) -> &str {
        self.compare.baseline.as_ref().unwrap_or(&self.treatments[0].name)
    }

    /// Returns the name that the study must report, if the plan specifies one.
    pub fn study_name(&self) -> Option<&str> {
        self.study.as_deref()
    }

    /// Applies the plan's settings to the fields of `args` that no flag has set.
    pub fn apply_defaults(&self, args: &mut RunArgs) {
        if args.studies.is_unset() {
            args.studies.study.clone_from(&self.study_file);
            args.studies.launcher.clone_from(&self.launcher);
        }
        args.selection.preset = args.selection.preset.take().or(self.preset.clone());
        args.selection.apply_defaults(&self.slice.samples, &self.slice.targets, self.slice.trials);
        args.end.output.group_by = args.end.output.group_by.take().or(self.compare.group_by.clone());
    }
}
