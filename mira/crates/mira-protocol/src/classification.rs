//! Expected and predicted class labels, and the confusion matrix over many trials.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The labels of one trial of a classification task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Classification {
    /// The sample's class.
    pub expected: String,
    /// The class that the response names, or `None` if it names no single class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicted: Option<String>,
}

/// The trial counts of one class, against all other classes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassCounts {
    /// The number of trials that expected the class.
    pub support: usize,
    /// The number of trials that predicted the class.
    pub predicted: usize,
    /// The number of trials that expected and predicted the class.
    pub correct: usize,
    /// For the trials that expected the class, the count of each predicted class.
    pub predictions: BTreeMap<String, usize>,
}

impl ClassCounts {
    /// Returns `correct / predicted`, or `None` if the class was never predicted.
    pub fn precision(&self) -> Option<f64> {
        divide(self.correct, self.predicted)
    }

    /// Returns `correct / support`, or `None` if the class was never expected.
    pub fn recall(&self) -> Option<f64> {
        divide(self.correct, self.support)
    }

    /// Returns the harmonic mean of precision and recall, which is 0 if no trial is correct.
    pub fn f1(&self) -> f64 {
        divide(2 * self.correct, self.support + self.predicted).unwrap_or(0.0)
    }

    /// Returns how many of the trials that expected this class predicted no class.
    pub fn count_unclassified(&self) -> usize {
        self.support - self.predictions.values().sum::<usize>()
    }
}

/// Counts of expected against predicted classes. A trial without a prediction lowers the recall of its class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfusionMatrix {
    classes: BTreeMap<String, ClassCounts>,
}

impl ConfusionMatrix {
    /// Counts one trial.
    pub fn add(&mut self, Classification { expected, predicted }: &Classification) {
        let counts = self.classes.entry(expected.clone()).or_default();
        counts.support += 1;
        if let Some(predicted) = predicted {
            counts.correct += usize::from(predicted == expected);
            *counts.predictions.entry(predicted.clone()).or_default() += 1;
            self.classes.entry(predicted.clone()).or_default().predicted += 1;
        }
    }

    /// Returns each class that was expected or predicted, sorted by name.
    pub fn classes(&self) -> &BTreeMap<String, ClassCounts> {
        &self.classes
    }

    /// Returns the number of trials.
    pub fn count_trials(&self) -> usize {
        self.classes.values().map(|counts| counts.support).sum()
    }

    /// Returns the fraction of trials that predicted the expected class, or `None` if there are no trials.
    pub fn accuracy(&self) -> Option<f64> {
        divide(self.classes.values().map(|counts| counts.correct).sum(), self.count_trials())
    }

    /// Returns the unweighted mean F1 of [`Self::classes`], or `None` if there are no trials.
    pub fn macro_f1(&self) -> Option<f64> {
        let sum: f64 = self.classes.values().map(ClassCounts::f1).sum();
        (!self.classes.is_empty()).then(|| sum / self.classes.len() as f64)
    }
}

impl<'a> FromIterator<&'a Classification> for ConfusionMatrix {
    fn from_iter<I: IntoIterator<Item = &'a Classification>>(trials: I) -> Self {
        let mut matrix = Self::default();
        trials.into_iter().for_each(|trial| matrix.add(trial));
        matrix
    }
}

impl crate::RunResult {
    /// Returns the labels of the first score that has any.
    pub fn get_classification(&self) -> Option<&Classification> {
        self.scores.iter().find_map(|score| score.classification.as_ref())
    }
}

fn divide(numerator: usize, denominator: usize) -> Option<f64> {
    (denominator > 0).then(|| numerator as f64 / denominator as f64)
}
