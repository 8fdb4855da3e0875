//! The multiple-choice scorer, which extracts the selected option letter from a response.

use std::sync::LazyLock;

use regex::Regex;

use super::Scorer;
use super::check::{CheckOutcome, check, compile_static_regex, get_expected_text, require_expected};
use super::formatting::{quote_tail, quote_text};
use super::response::{get_response_tail, list_revisions};

/// Matches an explicit answer: `Answer: B`, `I choose B`, `\boxed{B}` or `Option B is correct`.
static EXPLICIT_ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    compile_static_regex(
        r#"(?x-u)
          (?<denied> (?i: wrong | incorrect | tempting | naive ) \s )?
          (?i: \b (?: answer | (?:correct|best|right) \s (?:option|choice) ) [*_"]*
                  (?: \s* (?: [:=] | (?u:：) ) | \s+ (?:is|would\sbe|must\sbe|should\sbe) \b )
             | \b I (?:'d|'ll|\swould|\swill)? \s (?:choose|pick|select|go\swith) \b | <answer> )
          [\s:*_$(\[{"'`]* (?i: (?:option|choice|letter|\\boxed|\\(?:text|math)[a-z]*|\\\() [\s*(\[{]* )*
          (?<announced> [A-Za-z] ) (?:\b|_)
        | \\boxed (?: [\s{(] | \\(?:text|math)[a-z]* )+ (?<boxed> [A-Za-z] ) \s* [.):}]
        | \b (?<confirmed> [A-Z] ) [)*]* \s is \s (?: correct | the \s (?:correct|right|best) \s (?:answer|option|choice) | the \s answer ) \b"#,
    )
});
/// Matches a sentence that ends in a conclusion, such as `so B.` or `which is option B.`.
static CONCLUSION: LazyLock<Regex> = LazyLock::new(|| {
    compile_static_regex(
        r"(?mx-u) (?i: \b (?: so | thus | therefore | hence | wait | meant | it's | it\sis | should\sbe | is\soption ) )
        [,:]? \s+ (?i: option \s )? [*(]* ([A-Z]) [*)]* (?: [.!] (?:\s|$) | [\ \t\r]* $ )",
    )
});
/// Matches a line that starts with a label such as `B.`, `(B)` or `**B**`, or that is a single letter.
static OPTION_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    compile_static_regex(r"(?m-u)^[ \t*_(\[]*(?i:option )?([A-Za-z])(?:[.:](?:[\s*]|$)|[)\]*_]|[ \t\r]*$)")
});
/// Matches the text after the first letter of an ambiguous answer such as `A or B`.
static ALTERNATIVE_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_static_regex(r"(?-u)^[)\]*_ ]*(?:,? *(?:or|and)\b|[,/&]) *(?i:option )?[(\[*]*[A-HJ-Z]\b")
});

/// Passes if the option letter selected in the response equals the sample's expected answer.
///
/// The selected letter is the last explicit answer, such as `Answer: B`, `\boxed{B}` or `Option B is correct`; or else
/// the last conclusion, such as `so B.`; or else the only letter that is alone on a line or labels a line, as in
/// `B) Paris`. Text before a self-correction is ignored. Fails if the response selects no option or more than one.
pub fn multiple_choice() -> Box<dyn Scorer> {
    require_expected(check("multiple_choice", |sample, transcript| {
        let expected = get_expected_text(sample)?;
        let expected_letter = match expected.trim_matches(['(', ')', '.']).as_bytes() {
            [letter] if letter.is_ascii_alphabetic() => char::from(letter.to_ascii_uppercase()),
            _ => return Err(format!("the sample's expected answer is {}, not one letter", quote_text(&expected))),
        };
        let response = get_response_tail(transcript);
        match extract_choice(response) {
            Some(letter) => Ok(CheckOutcome::from_comparison(letter == expected_letter, expected_letter, letter)),
            None => CheckOutcome::mismatch(expected_letter, format!("no single choice in {}", quote_tail(response)))
                .require_whole_response(transcript),
        }
    }))
}

fn extract_choice(response: &str) -> Option<char> {
    let find_stated = |text| find_explicit_answer(text).or_else(|| find_letters(&CONCLUSION, text).last());
    let (letter, rest) = list_revisions(response).into_iter().find_map(find_stated).or_else(|| {
        let mut labels = find_letters(&OPTION_LABEL, response);
        labels.next().filter(|(first, _)| labels.all(|(other, _)| other.eq_ignore_ascii_case(first)))
    })?;
    (!ALTERNATIVE_OPTION.is_match(rest)).then(|| letter.to_ascii_uppercase())
}

/// Yields the letter that each match of `regex` captures, with the text after it.
fn find_letters<'a>(regex: &'static Regex, text: &'a str) -> impl Iterator<Item = (char, &'a str)> {
    let letters = regex.captures_iter(text).filter_map(|captures| captures.get(1));
    letters.map(|letter| (char::from(text.as_bytes()[letter.start()]), &text[letter.end()..]))
}

fn find_explicit_answer(text: &str) -> Option<(char, &str)> {
    let answers = EXPLICIT_ANSWER.captures_iter(text).filter(|captures| captures.name("denied").is_none());
    let letters = answers.filter_map(|captures| {
        let found = ["announced", "boxed", "confirmed"].into_iter().find_map(|name| captures.name(name))?;
        let (before, rest) = (&text[..found.start()], &text[found.end()..]);
        let letter = char::from(text.as_bytes()[found.start()]);
        let is_rejected = if captures.name("confirmed").is_some() {
            is_hypothetical(before)
        } else {
            captures.name("announced").is_some() && is_prose(before, letter, rest)
        };
        (!is_rejected).then_some((letter, rest))
    });
    letters.last()
}

/// Returns `true` if `before` makes the following `B is correct` a condition, a denial or one of several.
fn is_hypothetical(before: &str) -> bool {
    let mut words = before.rsplit(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let previous = words.find(|word| !word.eq_ignore_ascii_case("option")).unwrap_or_default().to_lowercase();
    ["if", "whether", "suppose", "assume", "nor", "or", "neither", "think"].contains(&previous.as_str())
        && !before.ends_with("I think ")
}

/// Returns `true` if `letter` is a word, a variable or a rejected option, as in `a bit`, `I'm`, `x = 2` or `B is wrong`.
fn is_prose(before: &str, letter: char, rest: &str) -> bool {
    const CONJUNCTIONS: [&str; 8] = ["because ", "since ", "as ", "or ", "and ", "given ", "based ", "due "];
    let is_joined = rest.strip_prefix(['\'', '’', '.', '-']).unwrap_or(rest).starts_with(char::is_lowercase);
    let next = rest.strip_prefix(' ').filter(|next| !CONJUNCTIONS.iter().any(|word| next.starts_with(word)));
    let next = next.unwrap_or_default();
    let is_word = match letter {
        // In the middle of a sentence, a capital `A` is not the article.
        'A' => next.starts_with(char::is_lowercase) && !before.ends_with(" is "),
        'a' | 'i' | 'I' => next.starts_with(char::is_alphabetic),
        _ => false,
    };
    is_joined || is_word || ["=", "is wrong", "is incorrect", "is not "].iter().any(|start| next.starts_with(start))
}
