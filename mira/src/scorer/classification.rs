//! The classification scorer, which records the expected and the predicted class of each trial.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::Regex;

use super::check::{CheckOutcome, compile_static_regex, get_expected_text};
use super::formatting::{format_list, format_parameter, quote_text};
use super::response::get_whole_response;
use super::{SampleError, Scorer, ScorerError};
use crate::{Sample, Score, Transcript};
use mira_protocol::classification::Classification;

const NEGATIONS: [&str; 6] = ["not", "no", "non", "t", "neither", "nor"];

/// Passes if the response names the sample's expected class, which must be one of `classes`.
///
/// Reports show each class's precision, recall and F1, and the confusion matrix. Gates can use the same figures.
///
/// Names are compared ignoring case and punctuation. The predicted class is the whole response, or else the value of
/// its last `Label:` line or `"label"` field, or else the only class that it mentions without negating it.
pub fn classification(classes: impl IntoIterator<Item = impl Into<String>>) -> Box<dyn Scorer> {
    let classes: Vec<String> = classes.into_iter().map(Into::into).collect();
    let words = classes.iter().map(|class| split_words(class)).collect();
    Box::new(ClassificationScorer { name: format!("classification({})", format_parameter(&classes)), classes, words })
}

struct ClassificationScorer {
    name: String,
    classes: Vec<String>,
    /// The normalized words of each class.
    words: Vec<Vec<String>>,
}

impl ClassificationScorer {
    fn find_class(&self, text: &str) -> Option<&String> {
        let words = split_words(text);
        self.words.iter().position(|class| *class == words).map(|index| &self.classes[index])
    }

    fn get_expected_class(&self, sample: &Sample) -> Result<&String, String> {
        let expected = get_expected_text(sample)?;
        self.find_class(&expected).ok_or_else(|| {
            format!(
                "the expected answer {} is not one of the classes {}",
                quote_text(&expected),
                format_list(&self.classes)
            )
        })
    }

    fn predict_class(&self, response: &str) -> Option<&String> {
        static LABEL_FIELD: LazyLock<Regex> = LazyLock::new(|| {
            compile_static_regex(
                r#"(?i)(?-u:\b)(?:label|class|classification|category|intent|sentiment|answer)[*_"]*\s*[:：][\s*_]*(?:"([^"]*)"|([^\n]*))"#,
            )
        });
        self.find_class(response).or_else(|| {
            let field = LABEL_FIELD.captures_iter(response).last();
            let value = field.and_then(|field| field.get(1).or(field.get(2))).map(|value| value.as_str());
            value.and_then(|value| self.find_only_mention(value)).or_else(|| self.find_only_mention(response))
        })
    }

    /// Prefers the longest class at each word, so that `not spam` is not also a mention of `spam`.
    fn find_only_mention(&self, text: &str) -> Option<&String> {
        let (words, mut position, mut mentioned) = (split_words(text), 0, None);
        while position < words.len() {
            let matches =
                self.words.iter().zip(&self.classes).filter(|(class, _)| words[position..].starts_with(class));
            let Some((class_words, class)) = matches.max_by_key(|(class, _)| class.len()) else {
                position += 1;
                continue;
            };
            let mut previous_words = words[..position].iter().rev().take(3);
            let previous = previous_words.find(|word| !matches!(word.as_str(), "a" | "an" | "very" | "really"));
            let is_negated = previous.is_some_and(|word| NEGATIONS.contains(&word.as_str()));
            if !is_negated && *mentioned.get_or_insert(class) != class {
                return None;
            }
            position += class_words.len().max(1);
        }
        mentioned
    }

    fn classify(&self, sample: &Sample, transcript: &Transcript) -> Result<Score, String> {
        let expected = self.get_expected_class(sample)?;
        let response = get_whole_response(transcript)?;
        let predicted = self.predict_class(response);
        let actual =
            predicted.map_or_else(|| format!("no single class in {}", quote_text(response)), |class| quote_text(class));
        let score = CheckOutcome::from_comparison(predicted == Some(expected), quote_text(expected), actual);
        let classification = Some(Classification { expected: expected.clone(), predicted: predicted.cloned() });
        Ok(Score { classification, ..score.into_score(&self.name) })
    }
}

#[async_trait]
impl Scorer for ClassificationScorer {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.classify(sample, transcript).unwrap_or_else(|reason| Score::unchecked(&self.name, reason))
    }

    fn check(&self) -> Result<(), ScorerError> {
        let is_invalid =
            |(index, words): &(usize, &Vec<String>)| words.is_empty() || self.words[..*index].contains(words);
        let cause = match self.words.iter().enumerate().find(is_invalid) {
            Some((index, _)) => {
                format!("the class {} is empty or repeats another; rename it", quote_text(&self.classes[index]))
            }
            None if self.classes.len() < 2 => "it needs at least two classes".to_owned(),
            None => return Ok(()),
        };
        Err(ScorerError { scorer: self.name(), cause })
    }

    fn check_samples(&self, samples: &[Sample], _: &[&str]) -> Result<(), SampleError> {
        SampleError::require_expected(self, samples)?;
        SampleError::check_each(self, samples, |sample| self.get_expected_class(sample).map(drop))
    }
}

/// Splits `text` into lowercase words. A sign or `#` is part of its word, so that `C`, `C++` and `C#` differ.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for token in text.to_lowercase().split(|c: char| !c.is_alphanumeric() && !matches!(c, '+' | '#' | '-')) {
        let token = token.trim_start_matches('#');
        // An inner hyphen separates words, and one at either end is a sign, as in `-1` or `A-`.
        if token.trim_matches('-').contains('-') {
            words.extend(token.split('-').filter(|word| !word.is_empty()).map(str::to_owned));
        } else if token.contains(char::is_alphanumeric) {
            words.push(token.to_owned());
        }
    }
    words
}
