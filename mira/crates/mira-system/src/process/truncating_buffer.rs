//! A bounded buffer that retains the head and the tail of its input.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use mira_protocol::secrets::mask;

/// Maximum length in bytes of a secret that truncation is guaranteed not to split.
const SECRET_MARGIN_BYTES: usize = 1024;

/// Prefix of the line that replaces the truncated bytes.
pub(super) const TRUNCATION_MARKER: &str = "\n[… cut here: ";

/// Accepts any number of bytes and retains at most `limit` of them, half from each end.
pub(crate) struct TruncatingBuffer {
    half_limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: u64,
}

impl TruncatingBuffer {
    pub fn new(limit: usize) -> Self {
        Self { half_limit: limit / 2, head: Vec::new(), tail: VecDeque::new(), total_bytes: 0 }
    }

    /// Reads only the head and the tail of `file`.
    pub fn from_file(mut file: File, limit: usize) -> io::Result<Self> {
        let mut buffer = Self::new(limit);
        let (half, length) = (buffer.half_limit as u64, file.metadata()?.len());
        (&file).take(half).read_to_end(&mut buffer.head)?;
        let tail_offset = file.seek(SeekFrom::Start(length.saturating_sub(half).max(buffer.head.len() as u64)))?;
        buffer.total_bytes = tail_offset + io::copy(&mut file.take(half), &mut buffer.tail)?;
        Ok(buffer)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        let (start, rest) = bytes.split_at(bytes.len().min(self.half_limit - self.head.len()));
        self.head.extend(start);
        let rest = &rest[rest.len().saturating_sub(self.half_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.half_limit));
        self.tail.extend(rest);
    }

    /// Returns the input length in bytes, including truncated bytes.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn is_truncated(&self) -> bool {
        self.total_bytes != (self.head.len() + self.tail.len()) as u64
    }

    pub fn is_binary(&self) -> bool {
        self.head.contains(&0)
    }

    /// Returns the text, with a marker line replacing the truncated bytes.
    pub fn into_text(self) -> String {
        let is_truncated = self.is_truncated();
        let Self { mut head, mut tail, total_bytes: total, .. } = self;
        if !is_truncated {
            head.extend(tail);
            return String::from_utf8_lossy(&head).into_owned();
        }
        // A partial secret would evade masking later, so drop each side's margin and truncate outside any secret.
        let (head, tail) = (String::from_utf8_lossy(&head), String::from_utf8_lossy(tail.make_contiguous()));
        let end = (0..head.len().saturating_sub(SECRET_MARGIN_BYTES))
            .rfind(|offset| can_truncate_at(&head, *offset))
            .unwrap_or(0);
        let start =
            (SECRET_MARGIN_BYTES..tail.len()).find(|offset| can_truncate_at(&tail, *offset)).unwrap_or(tail.len());
        format!("{}{TRUNCATION_MARKER}{total} bytes in all …]\n{}", &head[..end], &tail[start..])
    }
}

fn can_truncate_at(text: &str, offset: usize) -> bool {
    let masked = |start: usize, end: usize| {
        mask(&String::from_utf8_lossy(&text.as_bytes()[start..end.min(text.len())])).into_owned()
    };
    let (start, end) = (offset.saturating_sub(SECRET_MARGIN_BYTES), offset + SECRET_MARGIN_BYTES);
    text.is_char_boundary(offset) && masked(start, offset) + &masked(offset, end) == masked(start, end)
}
