//! The frame lines that a file has had so far, which are most of its lines to come.
//!
//! A function is nearly always called from where it was called the last time. So each line remembers the one that followed
//! it, and one comparison with that line finds the end of the next, checks it and gives its frame. This holds for the
//! parts that stacks share, even if no whole stack comes twice.

use foldhash::HashMap;
use tepui_schemas::Frame;

use super::syntax;
use crate::caches::Caches;
use crate::formats::may_be_date;
use crate::identity::Fingerprint;
use crate::input::Text;

/// Past this it starts again. A large service has about 10,000 distinct lines.
const KNOWN_BYTES: usize = 8 << 20;

pub(super) struct FrameLine {
    pub(super) frame: Frame,
    /// Of the line without its indentation.
    pub(super) source: Fingerprint,
    /// With its indentation, and without trailing white space.
    pub(super) length: usize,
    /// As in the file, with its end.
    written: Box<str>,
    /// The position of the frame line that came after it the last time.
    follower: usize,
}

#[derive(Default)]
pub(super) struct FrameLines {
    lines: Vec<FrameLine>,
    positions: HashMap<Fingerprint, usize>,
    last: usize,
    bytes: usize,
}

/// The frame of a line that can be nothing else, and the fingerprint of `text`, which has no indentation. One hash serves
/// to find the frame and to identify the dump.
pub(super) fn plain_frame(text: &str, caches: &mut Caches) -> Option<(Frame, Fingerprint)> {
    let call = text.strip_prefix("at ").filter(|call| call.ends_with(')') && call.contains('('))?;
    let source = Fingerprint::of(text);
    Some((caches.frame_by(source, || syntax::frame(call.trim_start())), source))
}

impl FrameLines {
    /// Takes the next line of `text` if it is plainly a frame. It may leave one that is.
    #[inline]
    pub(super) fn next(&mut self, text: &mut Text, caches: &mut Caches) -> Option<&FrameLine> {
        let guess = self.lines.get(self.last).map(|last| last.follower);
        let guess = guess.filter(|&guess| text.ahead().starts_with(self.lines[guess].written.as_bytes()));
        self.last = guess.or_else(|| self.look_up(text, caches))?;
        let line = &self.lines[self.last];
        text.pass_line(line.written.len());
        Some(line)
    }

    fn look_up(&mut self, text: &Text, caches: &mut Caches) -> Option<usize> {
        let start = text.ahead().iter().position(|byte| !matches!(byte, b' ' | b'\t'))?;
        if !text.ahead()[start..].starts_with(b"at ") {
            return None;
        }
        let written = text.whole_line_ahead()?;
        let key = Fingerprint::of(written);
        let position = match self.positions.get(&key) {
            Some(&position) => position,
            None => self.learn(key, text.as_bare(written)?, caches)?,
        };
        if let Some(last) = self.lines.get_mut(self.last) {
            last.follower = position;
        }
        Some(position)
    }

    fn learn(&mut self, key: Fingerprint, written: &str, caches: &mut Caches) -> Option<usize> {
        // Every reader must overhear what may be a date.
        let line = Some(written.trim_end()).filter(|line| !may_be_date(line))?;
        let (frame, source) = plain_frame(line.trim_start(), caches)?;
        if self.bytes > KNOWN_BYTES {
            *self = Self::default();
        }
        let position = self.lines.len();
        self.bytes += size_of::<FrameLine>() + written.len() + frame.bytes();
        self.lines.push(FrameLine { frame, source, length: line.len(), written: written.into(), follower: position });
        self.positions.insert(key, position);
        Some(position)
    }
}
