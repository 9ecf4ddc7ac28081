//! When a question sets idle threads aside. What makes a thread idle is decided elsewhere.

use tepui_schemas::{Key, Matcher, Selector};

/// The types of sample in which idle threads would crowd out the work. Dumps and Go's goroutine profiles count every
/// thread, whatever it does. Go's block and mutex profiles hold the waits of the profiler itself.
///
/// Other types stay whole, so that their totals agree with the tool that recorded them.
pub const TYPES_WITH_IDLE: [&str; 4] = ["threads", "goroutine", "block", "mutex"];

/// The sides of a question about samples of `sample_types`, with idle threads set aside.
///
/// `None` if they should be asked as they are: no type calls for it, or the user has chosen by mentioning `idle`. A
/// mention on one side counts for both, so that the sides are treated alike.
pub fn without_idle<'a, const SIDES: usize>(
    sides: &[Selector; SIDES],
    sample_types: impl IntoIterator<Item = &'a str>,
) -> Option<[Selector; SIDES]> {
    let has_idle = sample_types.into_iter().any(|name| TYPES_WITH_IDLE.contains(&name));
    let has_chosen = sides.iter().any(|side| side.mentions(&Key::Idle));
    (has_idle && !has_chosen).then(|| sides.clone().map(at_work))
}

/// Sets idle samples of any type aside, unless the selector mentions `idle`. This is for a list of the busiest
/// functions that shows no total, where V8's `(idle)` in a CPU profile would read as work.
pub fn at_work(selector: Selector) -> Selector {
    if selector.mentions(&Key::Idle) { selector } else { selector.with(Matcher::equal(Key::Idle, "false")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_types_that_count_waiting_threads_lose_them_and_a_mention_wins() {
        let sides = |texts: [&str; 2]| texts.map(|text| Selector::parse(text).unwrap());
        let plain = sides(["release=1", "release=2"]);
        let narrowed = sides(["release=1,idle=false", "release=2,idle=false"]);
        assert_eq!(without_idle(&plain, ["cpu", "threads"]), Some(narrowed));
        assert_eq!(without_idle(&plain, ["cpu", "wall"]), None);
        assert_eq!(without_idle(&sides(["idle=true", "release=2"]), ["threads"]), None);
    }
}
