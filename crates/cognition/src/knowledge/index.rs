//! The passages of all files, kept in step with the disk.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::Error;

use super::contents::{self, Contents, Gap};
use super::files::{self, Stamp};
use super::passages::Span;
use super::ranking::Ranking;

const MAX_TEXT_BYTES: usize = 64 << 20;
const USUAL_TERMS: f32 = 150.0;

pub(super) struct Index {
    files: BTreeMap<Arc<Path>, Indexed>,
    ranking: Ranking<Key>,
}

/// A file and the number of a passage in it. The ranking copies and hashes it for each term, so
/// the hash is worked out once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key(Arc<(Arc<Path>, usize, u64)>);

impl Key {
    fn new(path: &Arc<Path>, number: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        (path, number).hash(&mut hasher);
        Self(Arc::new((path.clone(), number, hasher.finish())))
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.2);
    }
}

struct Indexed {
    stamp: Option<Stamp>,
    contents: Contents,
}

impl Default for Index {
    fn default() -> Self {
        Self { files: BTreeMap::new(), ranking: Ranking::new(USUAL_TERMS) }
    }
}

impl Index {
    /// Catches up with the disk, and says how many files it read. An error changes nothing.
    pub(super) fn refresh(&mut self, roots: &[PathBuf]) -> Result<usize, Error> {
        let listed = files::list(roots)?;
        let mut changed = Vec::new();
        let mut total_bytes = 0;
        for (path, &stamp) in &listed {
            let known = self.files.get(path.as_path());
            if let Some(known) = known.filter(|known| stamp.is_some() && known.stamp == stamp) {
                total_bytes += known.contents.bytes;
            } else {
                let contents = contents::read(path);
                // Without a stamp, a file that cannot be read is tried again next time.
                let stamp = stamp.filter(|_| contents.gap != Some(Gap::Unreadable));
                total_bytes += contents.bytes;
                changed.push((path, Indexed { stamp, contents }));
            }
            if total_bytes > MAX_TEXT_BYTES {
                return Err(files::too_much("64 MiB of text"));
            }
        }

        let gone = self.files.keys().filter(|path| !listed.contains_key(&***path));
        gone.cloned().collect::<Vec<_>>().iter().for_each(|path| self.remove(path));
        let read = changed.len();
        for (path, file) in changed {
            self.insert(path.as_path().into(), file, files::from_root(path, roots));
        }
        Ok(read)
    }

    pub(super) fn search(
        &self,
        query: &str,
        limit: usize,
    ) -> impl Iterator<Item = (&Path, &Contents, &Span)> {
        self.ranking.search(query).take(limit).filter_map(|Key(key)| {
            let (path, file) = self.files.get_key_value(&key.0)?;
            Some((&**path, &file.contents, file.contents.spans.get(key.1)?))
        })
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = (&Path, Gap)> {
        self.files.iter().filter_map(|(path, file)| Some((&**path, file.contents.gap?)))
    }

    fn insert(&mut self, path: Arc<Path>, file: Indexed, name: &Path) {
        if self.files.get(&path).is_none_or(|known| known.contents.spans != file.contents.spans) {
            self.remove(&path);
            for (number, span) in file.contents.spans.iter().enumerate() {
                let text = format!("{}\n{}", name.display(), span.text);
                self.ranking.insert(&Key::new(&path, number), &text);
            }
        }
        self.files.insert(path, file);
    }

    fn remove(&mut self, path: &Arc<Path>) {
        let spans = self.files.remove(path).map_or(0, |file| file.contents.spans.len());
        (0..spans).for_each(|number| self.ranking.remove(&Key::new(path, number)));
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn only_files_that_changed_are_read_again() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str, second: u64| {
            fs::write(dir.path().join(name), text).unwrap();
            let file = File::options().write(true).open(dir.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        };
        let (mut index, roots) = (Index::default(), [dir.path().to_owned()]);
        write("a", "heron", 1_000_000_000);
        write("b", "stork", 1_000_000_000);
        write("c", "\0", 1_000_000_000);
        assert_eq!(index.refresh(&roots), Ok(3));
        assert_eq!(index.refresh(&roots), Ok(0));

        write("a", "crane", 1_000_000_010);
        assert_eq!(index.refresh(&roots), Ok(1));
        let found = ["heron", "crane", "stork"].map(|bird| index.search(bird, 9).count());
        assert_eq!(found, [0, 1, 1]);
    }
}
