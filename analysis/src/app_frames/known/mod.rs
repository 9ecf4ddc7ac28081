//! The names and files of runtimes and well-known libraries, one file for each family of languages.
//!
//! A name belongs here only if no company would give it to its own code. What is missing is taken for the service's.

use std::sync::LazyLock;

use foldhash::HashSet;

/// A list of words, separated by white space.
pub(super) struct Words(LazyLock<HashSet<&'static str>>);

impl Words {
    pub(super) fn contains(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

macro_rules! words {
    ($text:literal) => {
        super::Words(std::sync::LazyLock::new(|| $text.split_whitespace().collect()))
    };
}

pub(super) mod go;
pub(super) mod managed;
pub(super) mod native;
pub(super) mod scripts;
