//! Parses the quantities in a text: decimals, fractions, powers, roots and times, in plain text or LaTeX.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::check::compile_static_regex;
use super::decimal::{Decimal, take_digits};

/// Maximum nesting of fractions, roots and exponents.
const MAX_DEPTH: usize = 8;
/// Maximum length in bytes of a group in braces or parentheses. It keeps parsing linear on unbalanced text.
const MAX_GROUP_BYTES: usize = 500;
/// Relative tolerance for values that were computed in floating point.
const COMPUTED_TOLERANCE: f64 = 1e-14;
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻";
const FRACTION_GLYPHS: [(&str, u8); 6] = [("½", 2), ("⅓⅔", 3), ("¼½¾", 4), ("⅕⅖⅗⅘", 5), ("⅙⅓½⅔⅚", 6), ("⅛¼⅜½⅝¾⅞", 8)];
const SCALE_WORDS: [(&str, i64); 4] = [("thousand", 3), ("million", 6), ("billion", 9), ("trillion", 12)];

/// One value in a text.
#[derive(Clone, Debug)]
pub(super) struct Quantity {
    /// The quantity as it appears in the normalized text.
    pub text: String,
    /// The byte offset of its end in the normalized text.
    pub end: usize,
    value: QuantityValue,
    /// The power of ten of a following word such as `million`, or 0.
    scale: i64,
}

#[derive(Clone, Debug, PartialEq)]
enum QuantityValue {
    Exact(Decimal),
    Computed(f64),
    /// A time, a ratio or a date. `is_afternoon` is set if `am` or `pm` follows.
    Fields {
        fields: Vec<u64>,
        is_afternoon: Option<bool>,
    },
    /// An expression with variables, such as `\frac{x}{2}`, without its spaces.
    Symbolic(String),
}

use QuantityValue::{Computed, Exact, Fields, Symbolic};

impl Quantity {
    /// Returns whether the quantities differ by at most `tolerance`. A scale word on only one side may be a unit,
    /// so `3 million` matches both `3000000` and `3`.
    pub fn is_within(&self, tolerance: f64, other: &Self) -> bool {
        let is_unit = (self.scale == 0) != (other.scale == 0);
        self.value.shift(self.scale).is_within(tolerance, &other.value.shift(other.scale))
            || (is_unit && self.value.is_within(tolerance, &other.value))
    }
}

impl QuantityValue {
    fn to_f64(&self) -> f64 {
        match self {
            Exact(decimal) => decimal.to_f64(),
            Computed(value) => *value,
            Fields { .. } | Symbolic(_) => f64::NAN,
        }
    }

    /// Multiplies the value by 10^`exponent`.
    fn shift(&self, exponent: i64) -> Self {
        match self {
            Exact(decimal) => Exact(decimal.shift(exponent)),
            Computed(value) => Computed(value * 10_f64.powf(exponent as f64)),
            other => other.clone(),
        }
    }

    fn negate(self) -> Self {
        match self {
            Exact(decimal) => Exact(decimal.negate()),
            Computed(value) => Computed(-value),
            Symbolic(text) => Symbolic(format!("-{text}")),
            fields => fields,
        }
    }

    fn raise_to(&self, exponent: f64) -> Self {
        let base = self.to_f64();
        if base == 10.0 && exponent.fract() == 0.0 {
            return Exact(Decimal::from_integer(1).shift(exponent as i64));
        }
        let is_integral = base.fract() == 0.0 && base.abs() < 1e15 && exponent.fract() == 0.0 && exponent >= 0.0;
        let exact = is_integral.then(|| (base as i128).checked_pow(exponent as u32)).flatten();
        exact.map_or_else(|| Computed(base.powf(exponent)), |power| Exact(Decimal::from_integer(power)))
    }

    fn is_within(&self, tolerance: f64, other: &Self) -> bool {
        match (self, other) {
            (Fields { fields: a, is_afternoon: a_suffix }, Fields { fields: b, is_afternoon: b_suffix }) => {
                let to_24_hours = |hour: u64, suffix: &Option<bool>| {
                    suffix.map_or(hour, |is_afternoon| hour % 12 + 12 * u64::from(is_afternoon))
                };
                let is_same_hour = to_24_hours(a[0], a_suffix) == to_24_hours(b[0], b_suffix)
                    || (a[0] == b[0] && (a_suffix.is_none() || b_suffix.is_none()));
                is_same_hour && a[1..] == b[1..]
            }
            (Fields { fields, .. }, number) | (number, Fields { fields, .. }) => {
                fields[1..] == [0] && number.to_f64() == fields[0] as f64
            }
            _ if self == other => true,
            _ => {
                let (a, b) = (self.to_f64(), other.to_f64());
                let magnitude = a.abs().max(b.abs());
                let rounding = match (self, other) {
                    (Exact(_), Exact(_)) if tolerance == 0.0 => return false,
                    // 1.1 - 1.0 is slightly greater than 0.1.
                    (Exact(_), Exact(_)) => (f64::EPSILON * 2.0 * magnitude).min(tolerance * 1e-6),
                    _ => magnitude * COMPUTED_TOLERANCE,
                };
                magnitude.is_finite() && (a - b).abs() <= tolerance + rounding
            }
        }
    }
}

/// Rewrites the notations that [`find_quantities`] does not read, and removes emphasis and currency symbols.
pub(super) fn normalize_notation(text: &str) -> String {
    static NOTATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_static_regex(
            r"(?x)
              (?<python_power> [0-9]\*\*[0-9] )
            | (?<removed> \*\* | \\?[$€£¥₹] | \\! | \\left | \\right | \\displaystyle )
            | (?<separator> \{,\} | \\, | [\u{a0}\u{202f}\u{2009}] )
            | (?<minus> [−–] )
            | (?<times> \\times | \\cdot | [·⋅] )
            | (?<fraction> \\[dt]frac )
            | (?<superscript> [⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+ )
            | (?<pi> π ) | (?<root> √ ) | ⁄",
        )
    });
    let replace = |found: &Captures| {
        let replacements = [
            ("removed", ""),
            ("separator", "\u{2009}"),
            ("minus", "-"),
            ("times", "×"),
            ("fraction", r"\frac"),
            ("pi", r"\pi"),
            ("root", r"\sqrt"),
        ];
        if found.name("python_power").is_some() {
            found[0].replace("**", "^")
        } else if found.name("superscript").is_some() {
            let to_ascii = |c| SUPERSCRIPTS.chars().zip("0123456789-".chars()).find(|(from, _)| *from == c);
            format!("^{{{}}}", found[0].chars().filter_map(to_ascii).map(|(_, to)| to).collect::<String>())
        } else {
            replacements.iter().find(|(name, _)| found.name(name).is_some()).map_or("/", |(_, to)| to).to_owned()
        }
    };
    NOTATION.replace_all(text, replace).into_owned()
}

/// Yields the quantities of `text`, a result of [`normalize_notation`]. Skips subscripts and the exponents of units.
pub(super) fn find_quantities(text: &str) -> impl Iterator<Item = Quantity> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let (before, rest) = text.split_at(offset);
            let first = rest.chars().next()?;
            let mut parser = QuantityParser { rest, depth: 0 };
            let is_subscript = first == '_' && before.ends_with(char::is_alphabetic);
            if first == '^' || is_subscript {
                parser.rest = &rest[1..];
                if parser.take_group().is_none() {
                    parser.consume("-");
                    parser.rest = &parser.rest[take_digits(parser.rest).len()..];
                }
                offset = text.len() - parser.rest.len();
                continue;
            }
            let can_start = match first {
                '.' => !is_punctuation_after(before, '.'),
                _ => !is_part_of_unit(before, rest),
            };
            let Some(value) = can_start.then(|| parser.parse_quantity()).flatten() else {
                offset += first.len_utf8();
                continue;
            };
            offset = text.len() - parser.rest.len();
            let before_sign = before.strip_suffix('-').filter(|before| !is_punctuation_after(before, '-'));
            let scale_word = parser.rest.trim_start_matches([' ', '\u{2009}']);
            let scale = SCALE_WORDS.iter().find(|(word, _)| scale_word.starts_with(word));
            let text_end = scale.map_or(offset, |(word, _)| text.len() - scale_word.len() + word.len());
            return Some(Quantity {
                text: text[before_sign.unwrap_or(before).len()..text_end].replace('\u{2009}', ","),
                end: offset,
                value: if before_sign.is_some() { value.negate() } else { value },
                scale: scale.map_or(0, |(_, exponent)| *exponent),
            });
        }
    })
}

/// Returns the content of the group in braces or parentheses at the start of `text`.
pub(super) fn find_group(text: &str) -> Option<&str> {
    let (open, close) =
        [(b'{', b'}'), (b'(', b')')].into_iter().find(|(open, _)| text.as_bytes().first() == Some(open))?;
    let mut depth = 0;
    let end = text.bytes().take(MAX_GROUP_BYTES).position(|byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth == 0
    })?;
    Some(&text[1..end])
}

/// Returns `true` if `mark` (a hyphen or period) after `before` is punctuation rather than part of the next number.
fn is_punctuation_after(before: &str, mark: char) -> bool {
    before.ends_with(|c: char| c == mark || c.is_ascii_alphanumeric() || matches!(c, ')' | ']' | '}' | '%' | '°'))
}

/// Returns `true` if `rest` starts with the digit of a unit or formula such as `cm2` or `CO2`.
fn is_part_of_unit(before: &str, rest: &str) -> bool {
    const UNITS: [&str; 9] = ["m", "cm", "mm", "km", "ft", "in", "CO", "H", "O"];
    matches!(rest.as_bytes(), [b'2' | b'3'] | [b'2' | b'3', ..=b'/' | b':'.., ..])
        && UNITS.contains(&&before[before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..])
}

/// A recursive-descent parser. A method that returns `None` may have consumed input, unless it is run by `try_parse`.
#[derive(Clone, Copy)]
struct QuantityParser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> QuantityParser<'a> {
    /// Runs `parse`, and restores the position if it returns `None`.
    fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = *self;
        let parsed = parse(self);
        if parsed.is_none() {
            *self = start;
        }
        parsed
    }

    fn consume(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(token)?;
        Some(())
    }

    fn skip_space(&mut self) -> &mut Self {
        self.rest = self.rest.strip_prefix([' ', '\u{2009}']).unwrap_or(self.rest);
        self
    }

    fn take_group(&mut self) -> Option<&'a str> {
        let group = find_group(self.rest)?;
        self.rest = &self.rest[group.len() + 2..];
        Some(group)
    }

    fn take_integer(&mut self) -> Option<u64> {
        let digits = take_digits(self.rest);
        self.rest = &self.rest[digits.len()..];
        digits.parse().ok()
    }

    fn parse_quantity(&mut self) -> Option<QuantityValue> {
        if let Some(fields) = self.try_parse(Self::parse_fields) {
            return Some(fields);
        }
        let start = self.rest;
        let mut value = self.parse_product()?;
        if matches!(value, Exact(_))
            && value.to_f64().fract() == 0.0
            && let Some(fraction) = self.try_parse(|parser| parser.skip_space().parse_proper_fraction())
        {
            return Some(Computed(value.to_f64() + fraction));
        }
        let denominator = self.try_parse(|parser| {
            parser.skip_space().consume("/")?;
            parser.skip_space().parse_product()
        });
        if let Some(denominator) = denominator {
            value = Computed(value.to_f64() / denominator.to_f64());
        }
        Some(match value {
            Computed(value) if value.is_nan() => Symbolic(start[..start.len() - self.rest.len()].replace(' ', "")),
            value => value,
        })
    }

    /// Parses a time, a ratio or a date: `9:30`, `9 pm`, `3:4` or `1/2/2024`.
    fn parse_fields(&mut self) -> Option<QuantityValue> {
        let mut fields = vec![self.take_integer()?];
        let separator = if self.rest.starts_with('/') { "/" } else { ":" };
        while let Some(field) = self.try_parse(|parser| parser.consume(separator).and_then(|()| parser.take_integer()))
        {
            fields.push(field);
            if fields.len() > 4 {
                break;
            }
        }
        let is_afternoon = self.try_parse(|parser| {
            parser.skip_space();
            let has_suffix = |suffix: &&str| {
                parser.rest.split_at_checked(suffix.len()).is_some_and(|(start, rest)| {
                    start.eq_ignore_ascii_case(suffix) && !rest.starts_with(char::is_alphabetic)
                })
            };
            let suffix = ["am", "pm", "a.m", "p.m"].into_iter().find(has_suffix)?;
            parser.rest = &parser.rest[suffix.len()..];
            Some(suffix.starts_with('p'))
        });
        if is_afternoon.is_some() && fields.len() == 1 {
            fields.push(0);
        }
        (fields.len() > if separator == "/" { 2 } else { 1 }).then_some(Fields { fields, is_afternoon })
    }

    /// Parses the fractional part of a mixed number: `½`, `1/2` or `\frac{1}{2}`.
    fn parse_proper_fraction(&mut self) -> Option<f64> {
        let fraction = if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let numerator = self.take_integer()?;
            self.consume("/")?;
            numerator as f64 / self.take_integer()? as f64
        } else {
            self.parse_fraction()?
        };
        (fraction > 0.0 && fraction < 1.0).then_some(fraction)
    }

    fn parse_fraction(&mut self) -> Option<f64> {
        if self.consume(r"\frac").is_some() {
            let (numerator, denominator) = (self.parse_argument()?, self.parse_argument()?);
            return Some(numerator / denominator);
        }
        let glyph = self.rest.chars().next().filter(|c| !c.is_ascii())?;
        let fraction = FRACTION_GLYPHS.iter().find_map(|(glyphs, denominator)| {
            Some((glyphs.chars().position(|c| c == glyph)? + 1) as f64 / f64::from(*denominator))
        })?;
        self.rest = &self.rest[glyph.len_utf8()..];
        Some(fraction)
    }

    /// Parses a power and the factors that belong to it, as in `3 × 10^8`, `2\pi` or `2\sqrt{3}`.
    fn parse_product(&mut self) -> Option<QuantityValue> {
        let mut value = self.parse_power()?;
        let exponent = self.try_parse(|parser| {
            parser.skip_space();
            ["×", "x", "*"].into_iter().find_map(|sign| parser.consume(sign))?;
            parser.skip_space().consume("10^")?;
            parser.parse_operand().filter(|exponent| exponent.fract() == 0.0)
        });
        if let Some(exponent) = exponent {
            value = value.shift(exponent as i64);
        }
        while let Some(factor) = self.try_parse(|parser| parser.skip_space().parse_constant()) {
            value = Computed(value.to_f64() * factor);
        }
        Some(value)
    }

    fn parse_power(&mut self) -> Option<QuantityValue> {
        let base = match Decimal::parse_prefix(self.rest) {
            Some((decimal, rest)) => {
                self.rest = rest;
                Exact(decimal)
            }
            None => Computed(self.try_parse(Self::parse_fraction).or_else(|| self.parse_constant())?),
        };
        // A non-numeric exponent is a unit, as in `90^\circ`.
        let exponent = self.try_parse(|parser| {
            parser.consume("^")?;
            parser.parse_operand().filter(|exponent| !exponent.is_nan())
        });
        Some(exponent.map_or(base.clone(), |exponent| base.raise_to(exponent)))
    }

    fn parse_constant(&mut self) -> Option<f64> {
        if self.consume(r"\pi").is_some() {
            return Some(std::f64::consts::PI);
        }
        self.consume(r"\sqrt")?;
        let degree = self.try_parse(|parser| {
            parser.consume("[")?;
            parser.take_integer().filter(|_| parser.consume("]").is_some())
        });
        Some(self.parse_operand()?.powf(1.0 / degree.unwrap_or(2) as f64))
    }

    /// Parses an argument of `\frac`, which is a group or a single digit.
    fn parse_argument(&mut self) -> Option<f64> {
        let Some(digit) = self.skip_space().rest.chars().next()?.to_digit(10) else { return self.parse_operand() };
        self.rest = &self.rest[1..];
        Some(digit.into())
    }

    /// Parses a signed number or a group. Returns NaN for a group that is not a single signed quantity.
    fn parse_operand(&mut self) -> Option<f64> {
        let Some(group) = self.take_group() else {
            let sign = self.parse_sign();
            let (decimal, rest) = Decimal::parse_prefix(self.rest)?;
            self.rest = rest;
            return Some(sign * decimal.to_f64());
        };
        let mut inner = Self { rest: group.trim(), depth: self.depth + 1 };
        let sign = inner.parse_sign();
        let value = (inner.depth < MAX_DEPTH).then(|| inner.parse_quantity()).flatten();
        Some(value.filter(|_| inner.rest.is_empty()).map_or(f64::NAN, |value| sign * value.to_f64()))
    }

    fn parse_sign(&mut self) -> f64 {
        self.consume("+");
        self.consume("-").map_or(1.0, |()| -1.0)
    }
}
