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

#[cfg(test)]
mod tests {
    use tepui_schemas::Profile;

    use crate::testing::{read, read_with};
    use crate::{Limits, Options};

    /// A dump with a thread for each list of lines.
    fn dump(threads: &[&[&str]]) -> String {
        let thread = |(id, lines): (usize, &&[&str])| format!("\"t\" #{id} prio=5 runnable\n{}\n\n", lines.join("\n"));
        "2026-01-05 00:05:00\nFull thread dump\n\n".to_owned()
            + &String::from_iter(threads.iter().enumerate().map(thread))
    }

    fn stacks(profile: &Profile) -> Vec<String> {
        profile.threads.iter().map(|thread| Vec::from_iter(thread.stack.names()).join(" ")).collect()
    }

    const LEAF: &str = "\tat a.B.leaf(B.java:1)";
    const ONE: &str = "\tat a.B.one(B.java:2)";
    const TWO: &str = "\tat a.B.two(B.java:3)";

    #[test]
    fn a_line_may_have_another_follower_each_time_and_keeps_its_number() {
        let longer = format!("{ONE} and more");
        let text =
            dump(&[&[LEAF, ONE], &[LEAF, ONE], &[LEAF, TWO, TWO], &[LEAF, ONE], &[LEAF, &longer], &[LEAF, "?", ONE]]);
        let (profiles, outcome) = read(&text);
        let [one, two] = ["a.B.one a.B.leaf", "a.B.two a.B.two a.B.leaf"];
        assert_eq!(stacks(&profiles[0]), [one, one, two, one, one, one]);
        let number = text.lines().position(|line| line == "?").unwrap() + 1;
        assert_eq!((outcome.skipped_lines, outcome.first_skipped), (1, Some(format!("input: line {number}"))));
    }

    #[test]
    fn known_lines_give_the_profile_and_the_id_that_unwrapped_lines_do() {
        let text = dump(&[&[LEAF, ONE], &[LEAF, ONE, TWO], &[LEAF, ONE]]);
        for other in [text.replace('\t', "#011"), text.replace(")\n", ")\x1b[0m\n"), text.replace('\n', " \r\n")] {
            assert_eq!(read(other), read(&text));
        }
    }

    #[test]
    fn a_line_over_the_limit_is_skipped_each_time() {
        let long = format!("\tat a.B.{}(B.java:4)", "n".repeat(100));
        let options = Options { limits: Limits { line_bytes: 100, ..Limits::default() }, ..Options::default() };
        let (profiles, outcome) = read_with(dump(&[&[LEAF, &long], &[LEAF, &long]]), &options);
        assert_eq!(stacks(&profiles[0]), ["a.B.leaf"; 2]);
        assert_eq!(outcome.unwrap().skipped_lines, 2);
    }

    #[test]
    fn more_lines_than_are_kept_are_all_read() {
        let names =
            Vec::from_iter((0..super::KNOWN_BYTES / 20_000).map(|at| format!("a.B.f{at}{}", "n".repeat(12_000))));
        let lines = Vec::from_iter(names.iter().rev().map(|name| format!("\tat {name}(B.java:1)")));
        let lines = Vec::from_iter(lines.iter().map(String::as_str));
        assert!(stacks(&read(dump(&[&lines, &lines])).0[0]) == vec![names.join(" "); 2]);
    }
}
