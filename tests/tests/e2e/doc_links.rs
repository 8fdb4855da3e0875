//! Checks that relative links in the README and the manual resolve.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::get_repository_root;

struct PageLinks {
    links: Vec<String>,
    anchors: Vec<String>,
}

impl PageLinks {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut page = Self { links: Vec::new(), anchors: Vec::new() };
        let mut heading = String::new();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading.push_str(&text),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(build_anchor(&heading)),
                _ => {}
            }
        }
        page
    }
}

/// Returns the anchor that GitHub generates for `heading`.
fn build_anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

fn is_link_valid(page_path: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target_path = if file.is_empty() { page_path.to_owned() } else { page_path.with_file_name(file) };
    target_path.exists()
        && (anchor.is_empty() || PageLinks::read(&target_path).anchors.iter().any(|known| known == anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let files = fs::read_dir(get_repository_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect();
    pages.push(get_repository_root().join("README.md"));

    let links: Vec<_> = pages
        .iter()
        .flat_map(|page| PageLinks::read(page).links.into_iter().map(move |link| (page, link)))
        .filter(|(_, link)| !link.contains("://"))
        .collect();
    assert!(links.len() > pages.len(), "only these links were found: {links:#?}");
    let broken: Vec<_> = links.iter().filter(|(page, link)| !is_link_valid(page, link)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}
