//! Finds given calendar dates in text, so that today's date can match the date of a recording.

use std::cell::OnceCell;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// The recognized `strftime` formats. `{th}` is the day's ordinal suffix.
const DATE_FORMATS: [&str; 21] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%-m/%-d/%Y",
    "%d/%m/%Y",
    "%-d/%-m/%Y",
    "%d.%m.%Y",
    "%-d.%-m.%Y",
    "%B %d, %Y",
    "%B %-d, %Y",
    "%B %-d{th}, %Y",
    "%B %d %Y",
    "%B %-d %Y",
    "%b %d, %Y",
    "%b %-d, %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%-d %B %Y",
    "%-d{th} %B %Y",
    "%d %b %Y",
    "%-d %b %Y",
];
/// The positions of an optional weekday, relative to the date `{}`.
const WEEKDAY_FORMATS: [&str; 8] = ["{}", "%A, {}", "%A {}", "%a, {}", "%a {}", "{} (%A)", "{}, %A", "{} %A"];

/// Returns the local and UTC dates at `started` and now, without duplicates. A trial may span midnight.
pub(super) fn list_current_dates(started: Timestamp) -> Vec<Date> {
    let zones = [TimeZone::system(), TimeZone::UTC];
    let to_dates = |time| zones.each_ref().map(|zone| zone.to_datetime(time).date());
    let mut dates = [started, Timestamp::now()].map(to_dates).concat();
    dates.sort();
    dates.dedup();
    dates
}

/// One date in one format.
struct FormattedDate {
    date: Date,
    format_index: usize,
    text: String,
    /// The byte offset of the year in `text`.
    year_offset: usize,
}

/// Finds and compares the current dates and the dates of a recording.
pub(super) struct DateMatcher {
    recorded_dates: Vec<Date>,
    started: Timestamp,
    /// The current dates, and all formatted dates, longest first. Built only if a text contains a year.
    table: OnceCell<(Vec<Date>, Vec<FormattedDate>)>,
}

impl DateMatcher {
    pub fn new(recorded_dates: Vec<Date>, started: Timestamp) -> Self {
        Self { recorded_dates, started, table: OnceCell::new() }
    }

    /// Returns the byte ranges of the current and recorded dates in `text`, in order.
    pub fn find_dates(&self, text: &str) -> Vec<Range<usize>> {
        let bytes = text.as_bytes();
        let is_digit = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_digit);
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for year in memchr::memmem::find_iter(bytes, "20") {
            if !is_digit(year + 2) || !is_digit(year + 3) || is_digit(year + 4) || is_digit(year.wrapping_sub(1)) {
                continue;
            }
            let previous_end = ranges.last().map_or(0, |range| range.end);
            ranges.extend(self.get_table().1.iter().find_map(|formatted| {
                let start = year.checked_sub(formatted.year_offset).filter(|start| *start >= previous_end)?;
                let end = start + formatted.text.len();
                let is_delimited = !is_digit(start.wrapping_sub(1)) && !is_digit(end);
                (bytes[start..].starts_with(formatted.text.as_bytes()) && is_delimited).then_some(start..end)
            }));
        }
        ranges
    }

    /// Returns whether `recorded` is one of `recorded_dates` and `actual` is today's date in the same format.
    pub fn is_equivalent(&self, recorded: &str, recorded_dates: &[Date], actual: &str) -> bool {
        let (current_dates, table) = self.get_table();
        let list_formats = |text: &str, dates: &[Date]| -> Vec<usize> {
            let matching = table.iter().filter(|formatted| formatted.text == text && dates.contains(&formatted.date));
            matching.map(|formatted| formatted.format_index).collect()
        };
        let actual_formats = list_formats(actual, current_dates);
        list_formats(recorded, recorded_dates).iter().any(|format| actual_formats.contains(format))
    }

    fn get_table(&self) -> &(Vec<Date>, Vec<FormattedDate>) {
        self.table.get_or_init(|| {
            let current_dates = list_current_dates(self.started);
            let mut dates = [current_dates.as_slice(), &self.recorded_dates].concat();
            dates.sort();
            dates.dedup();
            let mut table: Vec<_> = dates.into_iter().flat_map(format_date).collect();
            table.sort_by_key(|formatted| std::cmp::Reverse(formatted.text.len()));
            (current_dates, table)
        })
    }
}

fn format_date(date: Date) -> impl Iterator<Item = FormattedDate> {
    let ordinal_suffix = match date.day() {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    let formats = WEEKDAY_FORMATS.into_iter().flat_map(|weekday| DATE_FORMATS.map(|day| weekday.replace("{}", day)));
    formats.enumerate().filter_map(move |(format_index, format)| {
        let text = date.strftime(&format.replace("{th}", ordinal_suffix)).to_string();
        Some(FormattedDate { date, format_index, year_offset: text.find(&date.year().to_string())?, text })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recorded_and_current_dates_are_found() {
        let matcher = DateMatcher::new(vec![Date::new(2024, 3, 1).unwrap()], Timestamp::now());
        let text =
            "é Friday, March 1st, 2024; 2024-03-01T10:00; 11/3/2024; Monday, 1 Mar 2024; 2024-03-02; 12024-03-01";
        let found: Vec<_> = matcher.find_dates(text).into_iter().map(|range| &text[range]).collect();
        assert_eq!(found, ["Friday, March 1st, 2024", "2024-03-01", "1 Mar 2024"]);
    }
}
