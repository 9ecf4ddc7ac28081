//! The names of classes and fields, each held once.

use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::heap::is_platform;

/// Longer names are cut, so that the summary has a bounded size.
const MOST_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(pub(crate) u32);

impl Name {
    /// The field of a reference that has none, such as an array's element.
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Names {
    texts: Vec<Arc<str>>,
    is_telling: Vec<bool>,
    numbers: HashMap<Arc<str>, Name>,
    bytes: u64,
}

impl Default for Names {
    fn default() -> Self {
        let mut names = Self { texts: Vec::new(), is_telling: Vec::new(), numbers: HashMap::default(), bytes: 0 };
        names.intern("");
        names
    }
}

impl Names {
    pub(crate) fn intern(&mut self, text: &str) -> Name {
        let text = &text[..text.floor_char_boundary(MOST_BYTES)];
        if let Some(&name) = self.numbers.get(text) {
            return name;
        }
        let (name, shared) = (Name(self.texts.len() as u32), Arc::<str>::from(text));
        self.is_telling.push(!text.is_empty() && !is_platform(text));
        self.texts.push(shared.clone());
        self.numbers.insert(shared, name);
        self.bytes += text.len() as u64 + 80;
        name
    }

    pub(crate) fn find(&self, text: &str) -> Option<Name> {
        self.numbers.get(text).copied()
    }

    pub(crate) fn text(&self, name: Name) -> &str {
        &self.texts[name.index()]
    }

    /// It is a program's or a library's, and so may say why an object is kept.
    #[inline]
    pub(crate) fn is_telling(&self, name: Name) -> bool {
        self.is_telling[name.index()]
    }

    pub(crate) fn len(&self) -> usize {
        self.texts.len()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }
}
