//! The files under a folder, as git would see them.
//!
//! The walker of the `ignore` crate opens paths by itself and so could be led out of the root.
//! This one uses only its matching.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use folkmoot_core::ToolError;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::overrides::{Override, OverrideBuilder};

use super::Call;
use super::root::{Root, failure, or_dot};
use super::text::Text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    /// One at the depth limit, or one that cannot be read.
    Folder,
    /// A link, which is not followed, or a pipe, socket or device.
    Other,
}

pub(super) struct Walk {
    start: PathBuf,
    glob: Override,
    depth: usize,
}

/// The rules of each folder on the way to an entry, outermost first.
type Rules = Rc<[Rc<(PathBuf, Gitignore)>]>;

struct Entry {
    path: PathBuf,
    kind: Kind,
    depth: usize,
    rules: Rules,
}

impl Walk {
    pub(super) fn new(
        root: &Root,
        start: Option<&str>,
        glob: Option<&str>,
        depth: Option<usize>,
    ) -> Result<Self, ToolError> {
        let mut globs = OverrideBuilder::new(".");
        globs.add(glob.unwrap_or_default().trim_start_matches("./"))?;
        Ok(Self {
            start: root.relative(start.unwrap_or_default())?,
            glob: globs.build()?,
            depth: depth.unwrap_or(usize::MAX).max(1),
        })
    }

    /// Visits entries in the order of their names. The start is used even if it is ignored.
    pub(super) fn visit(
        &self,
        call: &Call,
        mut visitor: impl FnMut(&Path, Kind) -> ControlFlow<()>,
    ) -> Result<(), ToolError> {
        let root = &call.root;
        let metadata = root.dir.metadata(or_dot(&self.start)).map_err(failure(&self.start))?;
        let mut above: Vec<&Path> = self.start.ancestors().skip(1).collect();
        above.reverse();
        let rules = above.into_iter().filter_map(|folder| rules_in(root, folder)).collect();
        let kind = kind_of(metadata.file_type());
        let mut waiting = vec![Entry { path: self.start.clone(), kind, depth: 0, rules }];
        while let Some(entry) = waiting.pop() {
            call.go_on()?;
            if entry.kind == Kind::Folder && entry.depth < self.depth {
                match children(root, &entry) {
                    Ok(children) => {
                        waiting.extend(children.into_iter().rev());
                        continue;
                    }
                    Err(error) if entry.depth == 0 => return Err(failure(&entry.path)(error)),
                    Err(_) => {}
                }
            }
            if self.wants(&entry.path) && visitor(&entry.path, entry.kind).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A glob with a folder in it may be meant from the root or from the start.
    fn wants(&self, path: &Path) -> bool {
        let matches = [path, path.strip_prefix(&self.start).unwrap_or(path)]
            .map(|path| !self.glob.matched(path, false).is_ignore());
        if self.glob.num_ignores() > 0 {
            !matches.contains(&false)
        } else {
            matches.contains(&true)
        }
    }
}

fn children(root: &Root, folder: &Entry) -> io::Result<Vec<Entry>> {
    let rules: Rules = folder.rules.iter().cloned().chain(rules_in(root, &folder.path)).collect();
    let mut children = Vec::new();
    for child in root.dir.read_dir(or_dot(&folder.path))? {
        let child = child?;
        let name = child.file_name();
        // Some file systems leave the type out of their listings.
        let kind = match child.file_type().map(kind_of) {
            Ok(Kind::Other) | Err(_) => {
                child.metadata().map_or(Kind::Other, |metadata| kind_of(metadata.file_type()))
            }
            Ok(kind) => kind,
        };
        let path = folder.path.join(&name);
        if name != ".git" && !is_ignored(&rules, &path, kind == Kind::Folder) {
            children.push(Entry { path, kind, depth: folder.depth + 1, rules: rules.clone() });
        }
    }
    children.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(children)
}

fn kind_of(file_type: cap_std::fs::FileType) -> Kind {
    match (file_type.is_dir(), file_type.is_file()) {
        (true, _) => Kind::Folder,
        (_, true) => Kind::File,
        _ => Kind::Other,
    }
}

fn rules_in(root: &Root, folder: &Path) -> Option<Rc<(PathBuf, Gitignore)>> {
    let mut builder = GitignoreBuilder::new(".");
    for name in [".git/info/exclude", ".gitignore"] {
        let Ok(text) = Text::read(root, &folder.join(name)) else { continue };
        for line in text.visible(&[]).lines() {
            // Git passes over a malformed pattern too.
            let _ = builder.add_line(None, line);
        }
    }
    let rules = builder.build().ok().filter(|rules| !rules.is_empty())?;
    Some(Rc::new((folder.to_owned(), rules)))
}

fn is_ignored(rules: &Rules, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = rules.iter().rev().filter_map(|rules| {
        let (folder, rules) = &**rules;
        Some(rules.matched(path.strip_prefix(folder).ok()?, is_folder))
    });
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}
