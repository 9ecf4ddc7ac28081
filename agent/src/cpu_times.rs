//! Gives the threads of a `py-spy` dump the CPU times that it leaves out.
//!
//! Without them, a thread that makes one quick call after another looks just like one that is stuck in a call.

use tepui_schemas::Profile;

use crate::process::Process;

/// The command may have reached into a container or another host, where the ids mean other threads. So nothing is added
/// unless most are of one Python process here.
pub(crate) fn add(dump: &mut Profile) {
    if dump.format != "py-spy" {
        return;
    }
    let ids: Option<Vec<i64>> = dump.threads.iter().map(|thread| thread.native_id).collect();
    let Some(times) = ids.and_then(|ids| cpu_seconds(&ids)) else { return };
    for (thread, seconds) in dump.threads.iter_mut().zip(times) {
        thread.cpu_seconds = seconds;
    }
}

/// A thread that has ended since the dump has none.
fn cpu_seconds(ids: &[i64]) -> Option<Vec<Option<f64>>> {
    let is_python = |process: &Process| process.read("maps").is_ok_and(|maps| maps.contains("python"));
    let of_thread = |process: &Process, id: i64| {
        // 4520113 88021 12: nanoseconds on a core, nanoseconds in its queue, and turns.
        let counts = process.read(&format!("task/{id}/schedstat")).ok()?;
        Some(counts.split(' ').next()?.parse::<u64>().ok()? as f64 / 1e9)
    };
    // Any thread's id opens its whole process.
    let process = Process::open(i32::try_from(*ids.iter().min()?).ok()?).ok().filter(is_python)?;
    let times: Vec<Option<f64>> = ids.iter().map(|&id| of_thread(&process, id)).collect();
    (times.iter().flatten().count() > (ids.len() / 2).max(1)).then_some(times)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn only_the_threads_of_one_python_process_get_times() {
        let program = "import sys, threading\n\
            other = threading.Thread(target=sys.stdin.read)\n\
            other.start()\n\
            print(other.native_id, flush=True)";
        let mut python = Command::new("python3");
        let mut python =
            python.args(["-c", program]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("python3");
        let line = BufReader::new(python.stdout.take().expect("piped")).lines().next().expect("a line").expect("text");
        let (main, other) = (i64::from(python.id()), line.parse().expect("an id"));
        let times = cpu_seconds(&[main, other]).expect("both are there");
        assert!(times[0] > times[1] && times[1].is_some(), "{times:?}");
        assert_eq!(cpu_seconds(&[main, i64::from(i32::MAX)]), None);
        drop(python.stdin.take());
        python.wait().expect("it ends with its input");
    }
}
