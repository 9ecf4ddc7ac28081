//! Tells from a dump's own lines which way they run. Log viewers list the newest line first, and all the lines
//! of a dump often have the same time.

/// `None` if the text shows no dump, or not clearly.
pub(crate) fn runs_backwards(head: &str) -> Option<bool> {
    if !["Thread.State:", "goroutine "].iter().any(|mark| head.contains(mark)) {
        return None;
    }
    let (mut forwards, mut backwards) = (0, 0);
    let lines: Vec<_> = head.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    for pair in lines.windows(2) {
        forwards += usize::from(opens_a_thread(pair[0], pair[1]));
        backwards += usize::from(opens_a_thread(pair[1], pair[0]));
    }
    // Either way, a thread with no frames also stands next to the following header.
    (forwards != backwards).then_some(backwards > forwards)
}

fn opens_a_thread(header: &str, next: &str) -> bool {
    (next.contains("Thread.State:") && header.contains('"'))
        || (header.ends_with("]:") && header.contains("goroutine ") && next.ends_with(')'))
}
