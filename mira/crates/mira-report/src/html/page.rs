//! Writes a page as JSON blocks within the viewer's template, and tracks its size limit.

use std::io::{self, Write};

use serde::Serialize;

use super::assets::{PageTemplate, REPORT_VIEWER};
use mira_protocol::secrets::to_json;

const MAX_PAGE_BYTES: usize = 25_000_000;
/// Bytes reserved for the closing tags and the final counts.
const RESERVED_BYTES: usize = 1_000;

/// What a [`PageWriter`] writes around the data blocks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PageFormat {
    /// A self-contained document that makes no requests.
    Static,
    /// A document that may request updates from its own origin.
    Live,
    /// No document. Each block is preceded by U+001E, its id and a space, which `live.js` parses.
    LiveUpdate,
}

pub(super) struct PageWriter<'a> {
    out: &'a mut dyn Write,
    has_markup: bool,
    remaining_bytes: usize,
    closing: String,
}

impl<'a> PageWriter<'a> {
    /// Begins the page of a run or a comparison.
    pub fn begin(out: &'a mut dyn Write, format: PageFormat) -> io::Result<Self> {
        if format == PageFormat::LiveUpdate {
            return Ok(Self { out, has_markup: false, remaining_bytes: MAX_PAGE_BYTES, closing: String::new() });
        }
        Self::begin_document(out, REPORT_VIEWER.build_template(format == PageFormat::Live))
    }

    pub fn begin_document(out: &'a mut dyn Write, PageTemplate { opening, closing }: PageTemplate) -> io::Result<Self> {
        let remaining_bytes = MAX_PAGE_BYTES - RESERVED_BYTES - closing.len();
        let mut page = Self { out, has_markup: true, remaining_bytes, closing };
        page.write(&opening)?;
        Ok(page)
    }

    /// Returns the number of bytes that can still be written within the size limit.
    pub fn remaining_bytes(&self) -> usize {
        self.remaining_bytes
    }

    pub fn write(&mut self, text: &str) -> io::Result<()> {
        self.remaining_bytes = self.remaining_bytes.saturating_sub(text.len());
        self.out.write_all(text.as_bytes())
    }

    /// Opens a JSON data block, which the browser does not execute.
    pub fn open_block(&mut self, id: &str) -> io::Result<()> {
        self.write(&match self.has_markup {
            true => format!("<script type=\"application/json\" id=\"{id}-data\">"),
            false => format!("\u{1e}{id} "),
        })
    }

    pub fn close_block(&mut self) -> io::Result<()> {
        self.write(if self.has_markup { "</script>\n" } else { "\n" })
    }

    pub fn write_block(&mut self, id: &str, value: &impl Serialize) -> io::Result<()> {
        self.open_block(id)?;
        self.write(&to_embedded_json(value))?;
        self.close_block()
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.write_all(self.closing.as_bytes())
    }
}

/// Serializes `value` as masked JSON, with `<` escaped so that it cannot close its `<script>` element.
pub(super) fn to_embedded_json(value: &impl Serialize) -> String {
    let json = to_json(value);
    if json.contains('<') { json.replace('<', "\\u003c") } else { json }
}
