//! Class histograms of the JVM and the CLR, anywhere in a file. Each is one profile. If its rows fall short of the
//! total that it states, as when it was cut to the largest classes, one more row holds the rest.
//!
//! ```text
//!  num     #instances         #bytes  class name (module)          jmap -histo, jcmd GC.class_histogram
//!    1:         30745       23627944  [B (java.base@17.0.15)
//!
//!               MT    Count    TotalSize Class Name                SOS dumpheap -stat
//! 00007f6c1dc00f90  206,770   19,494,060 System.String
//!
//!     Object Bytes     Count  Type                                 dotnet-gcdump report
//!           28,605         5  System.Byte[] (Bytes > 10K)  [System.Private.CoreLib.dll]
//! ```

use std::borrow::Cow;

use tepui_schemas::{HeapClass, OTHER, Profile};

use crate::error::{Fault, Result};
use crate::formats::{Detection, Format, LineReader};
use crate::identity::{Fingerprint, When};
use crate::input::Line;
use crate::names;
use crate::sink::Sink;

pub(super) const FORMAT: Format =
    Format { name: "class-histogram", detection: Detection::Embedded { reader: || Box::<HistogramReader>::default() } };

/// The names of one histogram are held until it ends.
const MAX_HISTOGRAM_BYTES: usize = 256 << 20;
/// A table with no `Total` line has ended after this many lines that are not rows.
const MAX_STRAY_LINES: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Jvm,
    Sos,
    Gcdump,
}

struct Table {
    layout: Layout,
    classes: Vec<HeapClass>,
    held_bytes: usize,
    source: Fingerprint,
    last_line: u64,
}

/// What a histogram says that it holds in all.
#[derive(Default)]
struct Total {
    instances: Option<i64>,
    bytes: Option<i64>,
}

impl Total {
    /// `Total 30779 4701812779`, `Total 428516 objects` or `Total 210,617 objects, 19,610,140 bytes`
    fn below_table(text: &str) -> Self {
        let mut numbers = text.split([' ', '\t']).filter_map(count);
        Self { instances: numbers.next(), bytes: numbers.next() }
    }

    /// Reads what the tools print above a table, and says whether the line was that.
    fn above_table(&mut self, text: &str) -> bool {
        if let Some(number) = text.strip_suffix("GC Heap bytes") {
            self.bytes = count(number.trim());
        } else if let Some(number) = text.strip_suffix("GC Heap objects") {
            self.instances = count(number.trim());
        } else {
            let is_pid = text.strip_suffix(':').is_some_and(|pid| pid.parse::<u32>().is_ok());
            return is_pid || text == "Statistics:" || text.ends_with("dumpheap -stat");
        }
        true
    }

    fn rest(&self, classes: &[HeapClass]) -> Option<HeapClass> {
        let less = |total: i64, of: fn(&HeapClass) -> i64| classes.iter().map(of).fold(total, i64::saturating_sub);
        let instances = Some(less(self.instances?, |class| class.instances)).filter(|rest| *rest > 0)?;
        let bytes = self.bytes.map_or(0, |total| less(total, |class| class.bytes).max(0));
        Some(HeapClass { class: OTHER.into(), instances, bytes, ..HeapClass::default() })
    }
}

#[derive(Default)]
struct HistogramReader {
    table: Option<Table>,
    total: Total,
    emitted: u64,
}

fn header(text: &str) -> Option<Layout> {
    if text.contains("#instances") && text.contains("#bytes") {
        Some(Layout::Jvm)
    } else if text.contains("TotalSize") && text.contains("Count") && text.contains("Class Name") {
        Some(Layout::Sos)
    } else if text.trim_start().starts_with("Object Bytes") && text.contains("Count") {
        Some(Layout::Gcdump)
    } else {
        None
    }
}

/// Whether the line is a header, or the first row of a JVM's histogram that was pasted without one.
pub(super) fn starts_a_table(text: &str) -> bool {
    header(text).is_some() || (text.contains("1:") && jvm_row(text).is_some_and(|(rank, _)| rank == 1))
}

impl LineReader for HistogramReader {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = &*with_plain_spaces(line.text);
        let is_stale = self.table.as_ref().is_some_and(|table| line.number.abs_diff(table.last_line) > MAX_STRAY_LINES);
        let starts = starts_a_table(text);
        let only_header_so_far = self.table.as_ref().is_some_and(|table| table.classes.is_empty());
        let introduces = text.ends_with("GC Heap bytes");
        if self.table.is_some() && (is_stale || introduces || (starts && !only_header_so_far)) {
            self.finish(sink)?;
        }
        if starts {
            let (layout, source) = (header(text).unwrap_or(Layout::Jvm), Fingerprint::default());
            self.table = Some(Table { layout, classes: Vec::new(), held_bytes: 0, source, last_line: line.number });
        }
        let Some(table) = &mut self.table else { return Ok(self.total.above_table(text)) };
        let row = match table.layout {
            Layout::Jvm => jvm_row(text).map(|(_, class)| class),
            Layout::Sos => sos_row(text),
            Layout::Gcdump => gcdump_row(text),
        };
        if let Some(class) = row {
            table.held_bytes += class.class.len() + sink.name().len() + size_of::<HeapClass>();
            if table.held_bytes > MAX_HISTOGRAM_BYTES {
                return Err(Fault::size_limit("the size of a class histogram", MAX_HISTOGRAM_BYTES as u64));
            }
            table.classes.push(class);
            table.source.add(undecorated(text));
            table.last_line = line.number;
            return Ok(true);
        }
        let text = undecorated(text);
        if text.starts_with("Total") {
            self.total = Total::below_table(text);
            self.finish(sink)?;
            return Ok(true);
        }
        Ok(starts || text.chars().all(|letter| matches!(letter, '-' | '.')))
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        let total = std::mem::take(&mut self.total);
        let Some(mut table) = self.table.take().filter(|table| !table.classes.is_empty()) else { return Ok(()) };
        table.classes.extend(total.rest(&table.classes));
        self.emitted += 1;
        let source = match self.emitted {
            1 => sink.name().to_owned(),
            later => format!("{}#{later}", sink.name()),
        };
        table.classes.iter_mut().for_each(|class| class.source.clone_from(&source));
        let format = match table.layout {
            Layout::Jvm => FORMAT.name,
            Layout::Sos => "dumpheap",
            Layout::Gcdump => "gcdump",
        };
        let profile = Profile { format: format.into(), heap_classes: table.classes, ..Profile::default() };
        sink.emit(profile, When::Absent, table.source)
    }
}

/// A table copied from a web page has no-break spaces. One between two digits groups them, and stays.
fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    const NO_BREAK: char = '\u{a0}';
    if !text.contains(NO_BREAK) {
        return text.into();
    }
    let is_digit = |letter: char| letter.is_ascii_digit();
    let groups = |at: usize| text[..at].ends_with(is_digit) && text[at + NO_BREAK.len_utf8()..].starts_with(is_digit);
    text.char_indices().map(|(at, letter)| if letter == NO_BREAK && !groups(at) { ' ' } else { letter }).collect()
}

/// Without the `[0.5s][trace][gc,classhisto] GC(3)` that a unified log puts in front.
fn undecorated(text: &str) -> &str {
    let mut text = text.trim_start();
    while let Some((_, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        text = rest.trim_start();
    }
    let numbered = text.strip_prefix("GC(").and_then(|rest| rest.split_once(')'));
    numbered.map_or(text, |(_, rest)| rest.trim_start())
}

fn first_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once([' ', '\t'])?;
    Some((word, rest.trim_start_matches([' ', '\t'])))
}

/// A whole number, grouped as in any locale.
fn count(text: &str) -> Option<i64> {
    let is_grouping = |letter: &char| matches!(letter, ',' | '.' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}');
    text.chars().next().filter(char::is_ascii_digit)?;
    let mut digits = text.chars().filter(|letter| !is_grouping(letter));
    digits.try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))
}

/// The two numbers and the name that end a row.
fn counted(text: &str) -> Option<(i64, i64, &str)> {
    let (instances, rest) = first_word(text)?;
    let (bytes, name) = first_word(rest)?;
    Some((count(instances)?, count(bytes)?, name))
}

fn jvm_row(text: &str) -> Option<(u64, HeapClass)> {
    let (rank, rest) = first_word(undecorated(text))?;
    let rank = rank.strip_suffix(':')?.parse().ok()?;
    let (instances, bytes, name) = counted(rest)?;
    let name = name.strip_suffix(')').and_then(|name| name.rsplit_once(" (")).map_or(name, |(name, _module)| name);
    Some((rank, HeapClass { class: names::java_class(name), instances, bytes, ..HeapClass::default() }))
}

fn sos_row(text: &str) -> Option<HeapClass> {
    let (method_table, rest) = first_word(text.trim_start())?;
    u64::from_str_radix(&method_table.trim_start_matches("0x").replace('`', ""), 16).ok()?;
    let (instances, bytes, name) = counted(rest)?;
    Some(HeapClass { class: name.into(), instances, bytes, ..HeapClass::default() })
}

/// The report gives the size of one object, and splits a type into rows by size.
fn gcdump_row(text: &str) -> Option<HeapClass> {
    let mut columns = text.split("  ").flat_map(|column| column.split('\t')).map(str::trim).filter(|c| !c.is_empty());
    let (each, instances) = (count(columns.next()?)?, count(columns.next()?)?);
    let name = columns.next()?;
    let class = name.split_once(" (Bytes > ").map_or(name, |(name, _)| name).into();
    Some(HeapClass { class, instances, bytes: each.checked_mul(instances)?, ..HeapClass::default() })
}

#[cfg(test)]
mod tests {
    use crate::testing::read;

    fn tables(text: &str) -> Vec<Vec<String>> {
        let rows = |profile: &tepui_schemas::Profile| {
            profile.heap_classes.iter().map(|row| format!("{} {} {}", row.class, row.instances, row.bytes)).collect()
        };
        read(text).0.iter().filter(|profile| !profile.heap_classes.is_empty()).map(rows).collect()
    }

    const JCMD: &str = "13776:
 num     #instances         #bytes  class name (module)
-------------------------------------------------------
   1:         30745     4701812112  [B (java.base@17.0.15)
   2:            23            558  com.demo.Shop$Order
   3:             9             93  [[Ljava.lang.Object; (java.base@17.0.15)
   4:             2             16  <no name>
Total         30779     4701812779
";

    #[test]
    fn jvm_names_lose_their_module_and_arrays_are_spelled_out() {
        let rows =
            ["byte[] 30745 4701812112", "com.demo.Shop$Order 23 558", "java.lang.Object[][] 9 93", "<no name> 2 16"];
        assert_eq!(tables(JCMD), [rows]);
        assert_eq!(read(JCMD).1.skipped_lines, 0);
    }

    #[test]
    fn each_histogram_of_a_file_is_a_profile_even_without_header_or_total() {
        let (profiles, _) = read(format!("{JCMD}{JCMD}   1:  5  80  [I\n   2:  1  16  a.B\n"));
        let sources: Vec<_> = profiles.iter().map(|profile| profile.heap_classes[0].source.as_str()).collect();
        assert_eq!(sources, ["input", "input#2", "input#3"]);
        assert_ne!(profiles[0].id, profiles[1].id);
    }

    #[test]
    fn a_table_copied_from_a_web_page_reads_the_same() {
        assert_eq!(tables(&JCMD.replace(' ', "\u{a0}")), tables(JCMD));
    }

    #[test]
    fn an_odd_row_is_counted_and_costs_nothing_else() {
        let (profiles, outcome) = read(JCMD.replace("558", "5x8"));
        assert_eq!((profiles[0].heap_classes.len(), outcome.skipped_lines), (4, 1));
    }

    #[test]
    fn rows_that_were_cut_out_are_one_row_so_that_sums_match_the_total() {
        assert_eq!(tables("   1:  5  80  [I\n...\nTotal  7  100\n"), [["int[] 5 80", "__other__ 2 20"]]);
        let report = "  100  GC Heap bytes\n  7  GC Heap objects\n\n  Object Bytes  Count  Type\n  16  5  A  [a.dll]\n";
        assert_eq!(tables(&report.repeat(2)), [["A 5 80", "__other__ 2 20"]; 2]);
    }

    #[test]
    fn a_histogram_is_found_inside_a_unified_log() {
        let log = "[0.1s][info][gc] Using G1
[1.0s][trace][gc,classhisto] GC(0)  num     #instances         #bytes  class name (module)
[1.0s][trace][gc,classhisto] GC(0)    1:             7            168  [C (java.base@17)
[1.0s][trace][gc,classhisto] GC(0) Total             7            168
[1.1s][info][gc] GC(0) Pause Full (System.gc()) 9M->2M(16M) 3.0ms";
        assert_eq!(tables(log), [["char[] 7 168"]]);
        assert_eq!(read(log).0.iter().map(|profile| profile.gc_events.len()).sum::<usize>(), 1);
    }

    #[test]
    fn sos_rows_take_any_grouping_and_names_with_spaces() {
        let text = "Statistics:
          MT   Count  TotalSize Class Name
7f6c1dc00f90 206,770 19,494,060 System.Collections.Generic.Dictionary<System.String, Shop.Order>
0000008c9db0   3.847    116.080      Free
Total 210,617 objects, 19,610,140 bytes";
        let dictionary = "System.Collections.Generic.Dictionary<System.String, Shop.Order> 206770 19494060";
        assert_eq!(tables(text), [[dictionary, "Free 3847 116080"]]);
    }

    #[test]
    fn gcdump_sizes_are_for_one_object() {
        let text = "   Object Bytes     Count  Type
         20 000         5  System.Byte[] (Bytes > 10K)  [System.Private.CoreLib.dll]
             24     1,000  Shop.Order  [Shop.dll]";
        assert_eq!(tables(text), [["System.Byte[] 5 100000", "Shop.Order 1000 24000"]]);
    }
}
