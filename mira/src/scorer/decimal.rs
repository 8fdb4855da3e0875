//! Decimal numbers of any length, which compare exactly beyond the precision of `f64`.

/// Thousands separators: a comma or a thin space.
const THOUSANDS_SEPARATORS: [char; 2] = [',', '\u{2009}'];

/// A number stored as `digits` × 10^`exponent`. Equal numbers have equal fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Decimal {
    negative: bool,
    /// The significant digits, without leading or trailing zeros. Empty for 0.
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub fn from_integer(integer: i128) -> Self {
        let magnitude = Self::from_digits(&integer.unsigned_abs().to_string(), 0);
        if integer < 0 { magnitude.negate() } else { magnitude }
    }

    fn from_digits(digits: &str, exponent: i64) -> Self {
        let significant = digits.trim_end_matches('0');
        let decimal = Self { digits: significant.trim_start_matches('0').to_owned(), ..Self::default() };
        decimal.shift(exponent.saturating_add((digits.len() - significant.len()) as i64))
    }

    /// Parses the unsigned number at the start of `text`, such as `1,250.5`, `.5` or `2e-3`. Also returns the rest.
    pub fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let (integer, mut rest) = text.split_at(measure_integer_part(text));
        let fraction = rest.strip_prefix('.').map_or("", take_digits);
        if !fraction.is_empty() {
            rest = &rest[1 + fraction.len()..];
        } else if integer.is_empty() {
            return None;
        }
        let mut exponent = 0;
        if let Some(signed) = rest.strip_prefix(['e', 'E']) {
            let sign_length = usize::from(signed.starts_with(['+', '-']));
            let length = sign_length + take_digits(&signed[sign_length..]).len();
            if length > sign_length {
                (exponent, rest) = (signed[..length].parse().unwrap_or(i64::MAX), &signed[length..]);
            }
        }
        let digits: String = integer.chars().chain(fraction.chars()).filter(char::is_ascii_digit).collect();
        Some((Self::from_digits(&digits, exponent.saturating_sub(fraction.len() as i64)), rest))
    }

    /// Multiplies the number by 10^`exponent`.
    pub fn shift(&self, exponent: i64) -> Self {
        let exponent = if self.digits.is_empty() { 0 } else { self.exponent.saturating_add(exponent) };
        Self { exponent, ..self.clone() }
    }

    pub fn negate(self) -> Self {
        Self { negative: !self.negative && !self.digits.is_empty(), ..self }
    }

    pub fn to_f64(&self) -> f64 {
        let sign = if self.negative { "-" } else { "" };
        format!("{sign}0{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }
}

/// Returns the byte length of the integer part. Digit groups must have three digits, so `1,2` is two numbers.
fn measure_integer_part(text: &str) -> usize {
    let mut end = take_digits(text).len();
    if (1..=3).contains(&end) {
        while let Some(rest) =
            text[end..].strip_prefix(THOUSANDS_SEPARATORS).filter(|rest| take_digits(rest).len() == 3)
        {
            end = text.len() - rest.len() + 3;
        }
    }
    end
}

/// Returns the ASCII digits at the start of `text`.
pub(super) fn take_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}
