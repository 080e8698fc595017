//! Keeping what goes into a prompt within bounds.

use folkmoot_core::text;

pub(crate) fn both_ends(text: &str, max_bytes: usize) -> String {
    text::both_ends(text, max_bytes, |bytes| format!("[… {bytes} bytes left out …]"))
}

/// Cuts the longest files of a diff first, so that a lock file cannot crowd out the code.
pub(crate) fn fair_diff(diff: &str, max_bytes: usize) -> String {
    const HEADER: &str = "\ndiff --git ";
    const LEAST_PER_FILE: usize = 400;
    let files: Vec<&str> = diff.split(HEADER).collect();
    let mut lengths: Vec<usize> = files.iter().map(|file| file.len()).collect();
    lengths.sort_unstable();
    let (mut left, mut share) = (max_bytes, max_bytes);
    for (done, length) in lengths.into_iter().enumerate() {
        share = left / (files.len() - done);
        if length > share {
            break;
        }
        left -= length;
    }
    let cut = files.iter().map(|file| both_ends(file, share.max(LEAST_PER_FILE)));
    // The marks of the cuts come on top, and so do very many small files.
    both_ends(&cut.collect::<Vec<_>>().join(HEADER), max_bytes + max_bytes / 8)
}

/// Each of `items` on a line of its own, as a list.
pub(crate) fn bullets(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("- {}", item.as_ref())).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_does_not_crowd_the_others_out_of_a_diff() {
        let file = |name: &str, body: &str| format!("\ndiff --git a/{name} b/{name}\n+{body}");
        let huge = "ü".repeat(50_000);
        let diff = [file("a.lock", &huge), file("main.rs", "fn main() {}"), file("z.lock", &huge)];
        let cut = fair_diff(&diff.concat(), 4_000);
        assert!(cut.contains(&diff[1]) && cut.contains("bytes left out") && cut.len() < 4_500);
        assert_eq!(fair_diff(&diff[1], 4_000), diff[1]);
    }
}
