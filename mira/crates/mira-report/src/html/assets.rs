//! Embeds the viewer's bundle, which `scripts/bundle-viewer` generates, in the HTML around a page's data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

/// The viewer of a run or a comparison.
pub(super) const REPORT_VIEWER: PageAssets = PageAssets {
    html: include_str!("../../viewer/page.html"),
    style: include_str!("../../bundle/main.css"),
    script: include_str!("../../bundle/main.js"),
};

/// The page of `cargo mira history`.
pub(super) const HISTORY_VIEWER: PageAssets = PageAssets {
    html: include_str!("../../viewer/history.html"),
    style: include_str!("../../bundle/history.css"),
    script: include_str!("../../bundle/history.js"),
};

/// The source files of one kind of page.
pub(super) struct PageAssets {
    html: &'static str,
    style: &'static str,
    script: &'static str,
}

/// The HTML before and after a page's data.
pub(super) struct PageTemplate {
    pub opening: String,
    pub closing: String,
}

impl PageAssets {
    /// The Content Security Policy allows only the bundled style and script, and no network requests unless
    /// `allow_polling` is set. It contains their hashes, so `opening` differs between any two versions of the viewer.
    pub fn build_template(&self, allow_polling: bool) -> PageTemplate {
        let Self { html, style, script } = self;
        let policy = format!(
            "default-src 'none'; style-src {}; script-src {}; {}img-src data:; media-src data:; \
             base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
            format_csp_hash(style),
            format_csp_hash(script),
            if allow_polling { "connect-src 'self'; " } else { "" }
        );
        let head =
            format!("<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\" />\n<style>{style}</style>");
        let (opening, closing) = html.split_once("<!-- data and script -->").expect("each page has this comment");
        PageTemplate {
            opening: opening.replace("<!-- policy and style -->", &head),
            closing: format!("<script type=\"module\">{script}</script>{closing}"),
        }
    }
}

fn format_csp_hash(text: &str) -> String {
    format!("'sha256-{}'", STANDARD.encode(Sha256::digest(text)))
}
