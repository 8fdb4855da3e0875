//! Format-preserving edits to a `Cargo.toml`.

use std::path::{Path, PathBuf};

use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

use crate::config::{TomlFile, parse_document};
use crate::error::{Error, Result};

pub struct ManifestEditor {
    path: PathBuf,
    file: TomlFile,
    document: DocumentMut,
}

impl ManifestEditor {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, TomlFile::read(path)?)
    }

    /// Creates the manifest of a new package, in memory.
    pub fn new_package(path: &Path, name: &str, edition: &str) -> Result<Self> {
        let text =
            format!("[package]\nname = \"{name}\"\nversion = \"0.0.0\"\nedition = \"{edition}\"\npublish = false\n");
        Self::parse(path, TomlFile::new(path, text))
    }

    fn parse(path: &Path, file: TomlFile) -> Result<Self> {
        Ok(Self { path: path.to_owned(), document: parse_document(&file)?, file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().expect("a file is in a directory")
    }

    /// Returns the entry `name` of `[workspace.dependencies]`.
    pub fn get_workspace_dependency(&self, name: &str) -> Option<&Item> {
        self.document.get("workspace")?.get("dependencies")?.get(name)
    }

    pub fn add_dev_dependency(&mut self, name: &str, requirement: Value) -> Result<()> {
        let section = self.document.entry("dev-dependencies").or_insert(toml_edit::table());
        let Some(dependencies) = section.as_table_like_mut() else {
            return Err(self.build_invalid_key_error("dev-dependencies"));
        };
        let was_sorted = dependencies.iter().map(|(name, _)| name).is_sorted();
        dependencies.insert(name, value(requirement));
        if was_sorted {
            dependencies.sort_values();
        }
        Ok(())
    }

    /// Sets `harness = false` on the test target `name`, declaring the target if Cargo only inferred it.
    pub fn set_custom_harness(&mut self, name: &str, path: &str) -> Result<()> {
        let has_name = |test: &dyn TableLike| test.get("name").and_then(Item::as_str) == Some(name);
        let fields = [("name", Value::from(name)), ("path", path.into()), ("harness", false.into())];
        match self.document.entry("test").or_insert(Item::ArrayOfTables(ArrayOfTables::new())) {
            Item::ArrayOfTables(tests) => {
                let declared = tests.iter_mut().find(|test| has_name(*test));
                match declared {
                    Some(test) => test["harness"] = value(false),
                    None => tests.push(Table::from_iter(fields)),
                }
            }
            Item::Value(Value::Array(tests)) => {
                let declared = tests.iter_mut().filter_map(Value::as_inline_table_mut).find(|test| has_name(*test));
                match declared {
                    Some(test) => drop(test.insert("harness", false.into())),
                    None => tests.push(InlineTable::from_iter(fields)),
                }
            }
            _ => return Err(self.build_invalid_key_error("test")),
        }
        Ok(())
    }

    /// Adds `directory` to the workspace's `members`, and to `default-members` if that key exists.
    pub fn add_member(&mut self, directory: &str) {
        let workspace = &mut self.document["workspace"];
        workspace["members"].or_insert(value(toml_edit::Array::new()));
        for key in ["members", "default-members"] {
            let list = workspace.as_table_like_mut().and_then(|table| table.get_mut(key)).and_then(Item::as_array_mut);
            let Some(list) = list.filter(|list| !list.iter().any(|member| member.as_str() == Some(directory))) else {
                continue;
            };
            let before_last = list.iter().last().and_then(|last| last.decor().prefix()?.as_str());
            match before_last.and_then(|space| space.rsplit_once('\n')).map(|(_, indent)| format!("\n{indent}")) {
                Some(line_prefix) => list.push_formatted(Value::from(directory).decorated(line_prefix, "")),
                None => list.push(directory),
            }
        }
    }

    /// Returns the edited text, preserving the original line endings and byte-order mark.
    pub fn to_text(&self) -> String {
        let (old, new) = (self.file.text(), self.document.to_string());
        let new = if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
        let byte_order_mark = if old.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        format!("{byte_order_mark}{}", new.trim_start_matches('\u{feff}'))
    }

    fn build_invalid_key_error(&self, key: &str) -> Error {
        self.file.error_at(&[key], &format!("`{key}` does not have the form that cargo expects")).into()
    }
}
