//! Streams the spans of OTLP JSON, so that memory use does not depend on the size of a document.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use opentelemetry_proto::tonic::trace::v1::Span;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::MAX_ITEM_MIB;

/// The nested lists that lead from a document to its spans.
const SPAN_PATH: &[&str] = &["resourceSpans", "scopeSpans", "spans"];

/// Calls `add_span` for each span in a sequence of JSON documents. Returns whether any document is OTLP trace data.
pub(super) fn read_spans(input: impl Read, add_span: &mut dyn FnMut(Span)) -> serde_json::Result<bool> {
    let (mut is_otlp, bytes_since_span) = (false, &Cell::new(0));
    let add_span = &mut |span| {
        bytes_since_span.set(0);
        add_span(span);
    };
    let mut reader = BufReader::new(BoundedReader { input, bytes_since_span });
    if reader.fill_buf().map_err(serde_json::Error::io)?.starts_with("\u{feff}".as_bytes()) {
        reader.consume("\u{feff}".len());
    }
    let mut deserializer = serde_json::Deserializer::from_reader(&mut reader);
    // `end` fails if anything but whitespace follows, and does not consume it.
    while deserializer.end().is_err() {
        is_otlp |= deserializer.deserialize_map(SpanFinder { path: SPAN_PATH, add_span })?;
    }
    Ok(is_otlp)
}

/// Fails once it has read [`MAX_ITEM_MIB`] since the last span.
struct BoundedReader<'a, R> {
    input: R,
    bytes_since_span: &'a Cell<u64>,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes_since_span.get() > MAX_ITEM_MIB << 20 {
            let message = format!("a span or an ATIF file exceeds the limit of {MAX_ITEM_MIB} MiB");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        self.input.read(buffer).inspect(|length| self.bytes_since_span.update(|bytes| bytes + *length as u64))
    }
}

/// Visits an object and its list `path[0]`. Yields whether the object has that field.
struct SpanFinder<'a> {
    path: &'a [&'a str],
    add_span: &'a mut dyn FnMut(Span),
}

/// Visits a list of spans if its `path` is empty, and otherwise a list of objects.
struct ListVisitor<'a>(SpanFinder<'a>);

impl<'de> Visitor<'de> for SpanFinder<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "an object with `{}`", self.path[0])
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
        let mut has_field = false;
        while let Some(name) = fields.next_key::<String>()? {
            if name == self.path[0] {
                has_field = true;
                fields.next_value_seed(ListVisitor(SpanFinder { path: &self.path[1..], add_span: self.add_span }))?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(has_field)
    }
}

impl<'de> DeserializeSeed<'de> for SpanFinder<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ListVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let SpanFinder { path, add_span } = self.0;
        if path.is_empty() {
            while let Some(span) = items.next_element()? {
                add_span(span);
            }
        } else {
            while items.next_element_seed(SpanFinder { path, add_span })?.is_some() {}
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ListVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_fails_beyond_the_size_limit() {
        let bytes_since_span = &Cell::new(0);
        let error = io::copy(&mut BoundedReader { input: io::repeat(b'a'), bytes_since_span }, &mut io::sink());
        assert_eq!(
            (error.unwrap_err().kind(), bytes_since_span.get() >> 20),
            (io::ErrorKind::FileTooLarge, MAX_ITEM_MIB)
        );
    }
}
