//! Generates a package manifest, for use in another directory, from a single-file study's frontmatter.

use std::path::Path;

use toml_edit::{ArrayOfTables, Item, Table, TableLike, value};

use crate::config::{TomlFile, parse_document};
use crate::error::Result;

/// The only binary target of the generated package.
pub struct BinaryTarget<'a> {
    pub package: &'a str,
    pub name: &'a str,
    pub path: &'a Path,
    pub build_script: Option<String>,
}

/// Returns the manifest text. Relative paths are resolved against `dir`, the directory of the user's file.
pub fn generate_manifest(frontmatter: &TomlFile, dir: &Path, binary: &BinaryTarget) -> Result<String> {
    let mut manifest = parse_document(frontmatter)?;
    if let Some(key) =
        ["workspace", "lib", "bin", "example", "test", "bench"].iter().find(|key| manifest.contains_key(key))
    {
        return Err(frontmatter
            .error_at(&[key], &format!("a single-file study cannot have `{key}`; remove it"))
            .into());
    }

    resolve_dependency_paths(manifest.as_table_mut(), dir);
    for platform in manifest.get_mut("target").into_iter().flat_map(iter_child_tables) {
        resolve_dependency_paths(platform, dir);
    }
    for registry in manifest.get_mut("patch").into_iter().flat_map(iter_child_tables) {
        registry.iter_mut().for_each(|(_, patch)| resolve_dependency_path(patch, dir));
    }

    let Some(package) = manifest.entry("package").or_insert(toml_edit::table()).as_table_like_mut() else {
        return Err(frontmatter.error_at(&["package"], "`package` is a table; write `[package]`").into());
    };
    package.entry("name").or_insert(value(binary.package));
    package.entry("edition").or_insert(value("2024"));
    let custom_script = package
        .get("build")
        .and_then(Item::as_str)
        .map(|custom_script| dir.join(custom_script).to_string_lossy().into_owned());
    package.insert("build", custom_script.or(binary.build_script.clone()).map_or(value(false), value));
    let target = Table::from_iter([("name", binary.name), ("path", &binary.path.to_string_lossy())]);
    manifest["bin"] = Item::ArrayOfTables(ArrayOfTables::from_iter([target]));
    // The package may be inside a workspace's target directory, and must not be treated as a member.
    manifest["workspace"] = toml_edit::table();
    Ok(manifest.to_string())
}

fn iter_child_tables(parent: &mut Item) -> impl Iterator<Item = &mut dyn TableLike> {
    let children = parent.as_table_like_mut().into_iter().flat_map(|table| table.iter_mut());
    children.filter_map(|(_, child)| child.as_table_like_mut())
}

fn resolve_dependency_paths(parent: &mut dyn TableLike, dir: &Path) {
    for (_, section) in parent.iter_mut().filter(|(key, _)| key.ends_with("dependencies")) {
        let dependencies = section.as_table_like_mut().into_iter().flat_map(|table| table.iter_mut());
        dependencies.for_each(|(_, dependency)| resolve_dependency_path(dependency, dir));
    }
}

fn resolve_dependency_path(dependency: &mut Item, dir: &Path) {
    if let Some(path) = dependency.as_table_like_mut().and_then(|fields| fields.get_mut("path"))
        && let Some(relative) = path.as_str()
    {
        *path = value(dir.join(relative).to_string_lossy().as_ref());
    }
}
