//! Limits on JSON size and nesting depth, which ensure that a value can be sent, saved and parsed again.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

/// Maximum nesting depth of a value in a sample, a target or an eval.
pub const MAX_VALUE_DEPTH: usize = 100;
/// Maximum nesting depth of a transcript. `serde_json` parses 127 levels, and messages and reports add several.
pub(crate) const MAX_TRANSCRIPT_DEPTH: usize = 120;
/// Maximum size of a transcript in MiB, which leaves headroom within a protocol line.
pub(crate) const MAX_TRANSCRIPT_MIB: usize = 120;

/// Returns whether any of `values` is nested deeper than [`MAX_VALUE_DEPTH`].
pub fn is_any_too_deep<'a>(values: impl IntoIterator<Item = &'a Value>) -> bool {
    values
        .into_iter()
        .any(|value| (value.is_array() || value.is_object()) && measure_json_bytes(value, MAX_VALUE_DEPTH).is_none())
}

/// Returns the length in bytes of the JSON of `value`, or `None` if it is nested deeper than `max_depth`.
pub fn measure_json_bytes(value: &impl Serialize, max_depth: usize) -> Option<usize> {
    let mut counter = ByteCounter(0);
    value.serialize(&mut Serializer::with_formatter(&mut counter, DepthLimiter(max_depth))).ok()?;
    Some(counter.0)
}

struct ByteCounter(usize);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct DepthLimiter(usize);

impl Formatter for DepthLimiter {
    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 = self.0.checked_sub(1).ok_or(io::ErrorKind::InvalidData)?;
        writer.write_all(b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 += 1;
        writer.write_all(b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.begin_array(writer)
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.end_array(writer)
    }
}
