//! The threads of a heap dump. It shows who has and wants each lock of `java.util.concurrent`, but not a monitor.

use tepui_heap::JavaThread;
use tepui_schemas::heap::HPROF_FORMAT;
use tepui_schemas::{Frame, FrameKind};

use super::runtime::JAVA;
use crate::error::Result;
use crate::formats::dumps::dump::{Dump, Entry};
use crate::formats::dumps::locks::{Lock, Owner};
use crate::identity::When;
use crate::sink::Sink;

pub(crate) fn emit(threads: Vec<JavaThread>, when: When, is_cut: bool, sink: &mut Sink) -> Result {
    let mut dump = Dump::at(when);
    (dump.is_cut, dump.gives_no_samples) = (is_cut, true);
    for thread in threads {
        dump.add_source(&thread.name);
        let mut entry = Entry::new(thread.name, thread.id);
        (entry.thread.state, entry.thread.daemon) = (thread.state, thread.is_daemon);
        entry.thread.is_virtual = Some(thread.is_virtual);
        for frame in &thread.frames {
            dump.reserve(frame.method.len() + frame.file.len() + 128, sink)?;
            entry.frames.push(Frame::new(&frame.method, &frame.file, frame.line, FrameKind::Unmarked));
        }
        if let Some(parked_on) = thread.parked_on {
            entry.waits_on = Some(Lock::new(&format!("{:#x}", parked_on.id), parked_on.class, "synchronizer"));
            entry.owner = parked_on.owner_id.map(|id| Owner { name: None, id: Some(id) });
        }
        dump.push(entry);
    }
    dump.emit(HPROF_FORMAT, &JAVA, sink)
}
