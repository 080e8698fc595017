//! Sibling modules stack as the crates do: none imports another that leads back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CRATES: [&str; 2] = ["runtime", "trace"];

/// The names that lead to a module from its crate's root.
type ModulePath = Vec<String>;

/// Each module in `folder`, with its code less the comments and the tests.
fn read_modules(folder: &Path, parent: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = [parent, &[name]].concat();
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            modules.insert(
                module,
                lines.filter(|line| !line.trim_start().starts_with("//")).collect(),
            );
        }
    }
}

/// The paths in `code` that start with `crate` or `super`, from the root. Of a group such as
/// `{a, b::c}` each word counts as an item.
fn imports(module: &[String], code: &str) -> Vec<ModulePath> {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let mut found = Vec::new();
    for (start, base) in [("crate::", &module[..0]), ("super::", &module[..module.len() - 1])] {
        for rest in code.split(start).skip(1) {
            let (path, rest) = rest.split_at(rest.find(|it| !is_word(it) && it != ':').unwrap());
            let group =
                rest.strip_prefix('{').and_then(|it| it.split('}').next()).unwrap_or_default();
            for item in group.split(|it| !is_word(it)) {
                let names = path.split("::").chain([item]).filter(|it| !it.is_empty());
                found.push(base.iter().cloned().chain(names.map(str::to_owned)).collect());
            }
        }
    }
    found
}

/// The modules that are part of a circle among their siblings, or that import such a one.
fn in_circles(modules: &BTreeMap<ModulePath, String>) -> Vec<String> {
    let mut needs = BTreeMap::<&[String], BTreeSet<&[String]>>::new();
    for (module, code) in modules {
        for import in imports(module, code) {
            let Some(depth) = module.iter().zip(&import).position(|(own, it)| own != it) else {
                continue;
            };
            match modules.get_key_value(&import[..=depth]) {
                Some((sibling, _)) => {
                    _ = needs.entry(&module[..=depth]).or_default().insert(sibling)
                }
                None => assert!(depth > 0, "{module:?} must take {import:?} from its own module"),
            }
        }
    }
    while let Some(lowest) =
        needs.iter().find(|(_, its)| its.iter().all(|it| !needs.contains_key(it))).map(|it| *it.0)
    {
        needs.remove(lowest);
    }
    needs.keys().map(|module| module.join("::")).collect()
}

#[test]
fn sibling_modules_import_each_other_in_no_circle() {
    for name in CRATES {
        let (source, mut modules) =
            (format!("{}/../crates/{name}/src", env!("CARGO_MANIFEST_DIR")), BTreeMap::new());
        read_modules(source.as_ref(), &[], &mut modules);
        assert_eq!(in_circles(&modules), [""; 0], "in {name}");
    }
}

#[test]
fn a_circle_through_a_child_or_a_group_is_found() {
    let modules =
        [("a", ""), ("a/x", "use crate::{b, c};"), ("b", "use super::a::Item;"), ("c", "")];
    let modules =
        modules.map(|(path, code)| (path.split('/').map(str::to_owned).collect(), code.to_owned()));
    assert_eq!(in_circles(&modules.into()), ["a", "b"]);
}
