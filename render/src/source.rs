//! A function's source with its samples, and the commits that are suspected, for a terminal.

use std::fmt::Write;

use tepui_analysis::numbers::{counted, minute, small_percent};
use tepui_analysis::source::{LineChange, RankedCommit, SourceLine, Trace, short_hash};

use crate::rows::visible;

/// Under a regression.
const COMMITS_SHOWN: usize = 5;
pub const LINES_SHOWN: usize = 3;

/// All of the function, and all of its commits.
pub fn text(trace: &Trace) -> String {
    let side = |release: &Option<String>, commit: &Option<String>| match (release, commit) {
        (Some(release), Some(commit)) => Some(format!("{release} ({})", short_hash(commit))),
        _ => release.as_deref().or(commit.as_deref().map(short_hash)).map(String::from),
    };
    let sides = [side(&trace.head_release, &trace.head_commit), side(&trace.base_release, &trace.base_commit)];
    let sides: Vec<String> = sides.into_iter().flatten().collect();
    let place = trace.file.iter().cloned().chain((!sides.is_empty()).then(|| sides.join(" against ")));
    let heading = [trace.function.clone()].into_iter().chain(place).collect::<Vec<_>>().join(", ");
    let mut text = format!("{}\n\n", visible(&heading));
    if !trace.lines.is_empty() {
        text += &listing(&trace.lines.iter().collect::<Vec<_>>(), "");
        text.push('\n');
    }
    text + &commits(trace, usize::MAX, "")
}

/// What follows a regression's own paragraph: the likeliest commits, and the lines that rose most.
pub fn under_regression(trace: &Trace) -> String {
    let (mut text, mut lines) = (commits(trace, COMMITS_SHOWN, "  "), trace.hottest(LINES_SHOWN));
    let mut title = "The lines that rose most";
    if lines.is_empty() {
        title = "The profile does not place the rise on a line. The first that are new";
        lines = trace.lines.iter().filter(|line| line.change == LineChange::Added).take(LINES_SHOWN).collect();
    }
    if let Some(file) = trace.file.as_ref().filter(|_| !lines.is_empty()) {
        let _ = write!(text, "  {title}, in {}:\n{}", visible(file), listing(&lines, "    "));
    }
    text
}

fn commits(trace: &Trace, most: usize, indent: &str) -> String {
    let Some(searched) = trace.commits_searched.map(|count| counted(count, "commit")) else { return String::new() };
    if trace.commits.is_empty() {
        return format!(
            "{indent}Of {searched} between the releases, none changes the function, its callers, or a callee or \
             library that costs more.\n"
        );
    }
    let mut text = format!("{indent}Of {searched} between the releases, the likeliest first:\n");
    for RankedCommit { hash, subject, author, date, reason, .. } in trace.commits.iter().take(most) {
        let (subject, author) = (visible(subject), visible(author));
        let _ = writeln!(text, "{indent}  {}  {subject}  ({author}, {})", short_hash(hash), minute(*date));
        let _ = writeln!(text, "{indent}  {:9}  {}", "", visible(reason));
    }
    if trace.commits.len() > most {
        let _ = writeln!(text, "{indent}  and {} more, which `tepui source` lists", trace.commits.len() - most);
    }
    text
}

/// A column that no line has a value in is left out.
fn listing(lines: &[&SourceLine], indent: &str) -> String {
    type Figure = fn(&SourceLine) -> Option<String>;
    fn share(share: Option<f64>) -> Option<String> {
        share.filter(|share| *share != 0.0).map(small_percent)
    }
    let figures: [(&str, Figure); 5] = [
        ("base self", |line| share(line.base_self_share)),
        ("base total", |line| share(line.base_total_share)),
        ("self", |line| share(line.self_share)),
        ("total", |line| share(line.total_share)),
        ("line", |line| line.line.map(|number| number.to_string())),
    ];
    let mut rows = vec![indent.to_owned(); lines.len() + 1];
    for (title, figure) in figures.into_iter().filter(|(_, figure)| lines.iter().any(|line| figure(line).is_some())) {
        let cells = lines.iter().map(|line| figure(line).unwrap_or_default());
        let cells: Vec<String> = [title.to_owned()].into_iter().chain(cells).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (row, cell) in rows.iter_mut().zip(cells) {
            let _ = write!(row, "{cell:>width$}  ");
        }
    }
    let texts: Vec<String> = lines.iter().map(|line| line.text.replace('\t', "    ")).collect();
    let margin = |text: &String| text.find(|character| character != ' ');
    let margin = texts.iter().filter_map(margin).min().unwrap_or(0);
    for ((row, line), text) in rows[1..].iter_mut().zip(lines).zip(&texts) {
        let (mark, text) = match line.change {
            LineChange::Same => (' ', text.get(margin..)),
            LineChange::Added => ('+', text.get(margin..)),
            LineChange::Removed => ('-', text.get(margin..)),
            LineChange::Unplaced => ('?', None),
        };
        let call = || line.callee.as_ref().map(|callee| format!("calls {callee}")).unwrap_or_default();
        let _ = write!(row, "{mark} {}", visible(&text.map_or_else(call, String::from)));
    }
    rows.iter().map(|row| format!("{}\n", row.trim_end())).collect()
}
