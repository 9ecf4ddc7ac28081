//! What lies at an address, and the frames that stand for it.

use std::sync::Arc;

use tepui_schemas::{Frame, FrameKind, FrameParts, is_shared_object};

/// A place in a function. Text is empty and a number is 0 where the binary does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub name: Arc<str>,
    pub file: Arc<str>,
    pub line: u32,
    pub start_line: u32,
}

/// The frames, root first, that take the place of `frame`, given the `sites` at its address, outermost first.
///
/// A frame that gets no file keeps its address, so that better symbols can still add lines and inlined calls. The code of
/// a shared object has that in front of its file, as in `libc.so.6/malloc/malloc.c`, since nothing else tells whose it is.
pub fn frames(sites: &[Site], frame: &Frame) -> Vec<Frame> {
    let old = frame.parts();
    let module = if old.file.is_empty() { old.name.trim_matches(['[', ']']) } else { old.file };
    let object = if is_shared_object(module) { module } else { "" };
    match sites {
        [] => return vec![frame.clone()],
        [only] if only.file.is_empty() && !frame.is_unnamed() => return vec![frame.clone()],
        [only] if only.file.is_empty() => return vec![FrameParts { name: &only.name, file: object, ..old }.into()],
        _ => {}
    }
    let frame_of = |(depth, site): (usize, &Site)| {
        let file = match (object, site.file.trim_start_matches(['.', '/'])) {
            ("", _) => site.file.to_string(),
            (_, "") => object.into(),
            (_, path) => format!("{object}/{path}"),
        };
        let kind = if depth == 0 || old.kind == FrameKind::Kernel { old.kind } else { FrameKind::Inlined };
        let Site { ref name, line, start_line, .. } = *site;
        FrameParts { name, file: &file, line, kind, start_line, ..FrameParts::default() }.into()
    };
    sites.iter().enumerate().map(frame_of).collect()
}
