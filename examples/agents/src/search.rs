//! Keyword search over a handbook.

const HANDBOOK: [&str; 4] = [
    "Shipping is free for orders over 50 euros.",
    "Refunds for returns are paid within 5 days.",
    "Returns are accepted for 30 days.",
    "Support answers from 9 to 17 on weekdays.",
];

/// Returns the `count` passages with the most words in common with `question`. The `stems` ranker compares prefixes.
pub fn find_passages(question: &str, ranker: &str, count: usize) -> Vec<&'static str> {
    let prefix_length = if ranker == "stems" { 4 } else { usize::MAX };
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric())
            .map(|word| word.to_lowercase().chars().take(prefix_length).collect())
            .collect()
    };
    let question_words = words(question);
    let mut ranked = HANDBOOK.to_vec();
    ranked.sort_by_key(|passage| {
        std::cmp::Reverse(words(passage).iter().filter(|word| question_words.contains(word)).count())
    });
    ranked.truncate(count);
    ranked
}
