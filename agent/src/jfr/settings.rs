//! What the agent's recordings hold, as a JFC file.
//!
//! Only the events named here are recorded. So the environment, system properties and command lines, which the JDK's
//! own settings include, are not.
//!
//! Most of the cost is in walking stacks, once for each sample or wait. `jdk.OldObjectSample` is left out because it
//! walks one for every new allocation buffer, which took 8% of the benchmark's JVM.

use std::fmt::Write;

/// At the JDK's default of 20 ms, the sampler alone costs about 1% of a JVM that uses a third of a core. A prime keeps it
/// out of step with periodic work.
pub(super) const SAMPLE_PERIOD_MILLIS: u32 = 97;
/// Recording a wait under a deep stack takes 15 to 35 µs. A healthy service waits for sockets and parks all the time, so
/// only the slow ones are recorded. It seldom waits long for a monitor or while pinned.
const USUAL_WAIT_THRESHOLD: &str = "100 ms";
const RARE_WAIT_THRESHOLD: &str = "20 ms";
/// A sample weighs all that its thread has allocated since its last one, so fewer samples give the same total.
const ALLOCATION_SAMPLES: &str = "10/s";
const FIRST_WITH_ALLOCATION_SAMPLES: u32 = 16;

const USUAL_WAITS: [&str; 6] = ["ThreadPark", "SocketRead", "SocketWrite", "FileRead", "FileWrite", "FileForce"];
const RARE_WAITS: [&str; 2] = ["JavaMonitorEnter", "VirtualThreadPinned"];
const COLLECTIONS: [&str; 3] = ["GarbageCollection", "G1GarbageCollection", "GCHeapSummary"];
const FACTS: [&str; 3] = ["CPUInformation", "GCConfiguration", "GCHeapConfiguration"];

/// For a JDK of that feature release. A JDK passes over the events that it does not have.
pub(super) fn jfc(release: u32) -> String {
    const STACK: (&str, &str) = ("stackTrace", "true");
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration version=\"2.0\">\n");
    let mut enable = |events: &[&str], settings: &[(&str, &str)]| {
        for event in events {
            // Writing to a string cannot fail.
            let _ = write!(xml, "<event name=\"jdk.{event}\">");
            for (name, value) in [("enabled", "true")].iter().chain(settings) {
                let _ = write!(xml, "<setting name=\"{name}\">{value}</setting>");
            }
            xml.push_str("</event>\n");
        }
    };
    enable(&["ExecutionSample"], &[("period", &format!("{SAMPLE_PERIOD_MILLIS} ms"))]);
    // The reader learns the period from these.
    enable(&["ActiveSetting"], &[]);
    enable(&["CPULoad"], &[("period", "1000 ms")]);
    enable(&USUAL_WAITS, &[STACK, ("threshold", USUAL_WAIT_THRESHOLD)]);
    enable(&RARE_WAITS, &[STACK, ("threshold", RARE_WAIT_THRESHOLD)]);
    enable(&COLLECTIONS, &[]);
    enable(&FACTS, &[("period", "beginChunk")]);
    if release >= FIRST_WITH_ALLOCATION_SAMPLES {
        enable(&["ObjectAllocationSample"], &[STACK, ("throttle", ALLOCATION_SAMPLES)]);
        enable(&["ThreadAllocationStatistics"], &[("period", "everyChunk")]);
    } else {
        enable(&["ObjectAllocationInNewTLAB", "ObjectAllocationOutsideTLAB"], &[STACK]);
    }
    xml + "</configuration>\n"
}
