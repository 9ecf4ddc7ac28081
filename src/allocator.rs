//! mimalloc, set to hand freed memory back to the system soon.

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: mi_option_t = 15;
/// At its own default, a second, a busy ingest holds nearly as much freed memory as live.
const PURGE_MILLISECONDS: std::ffi::c_long = 100;

/// Call before any other thread starts. `MIMALLOC_PURGE_DELAY` still overrides it.
#[allow(unsafe_code)]
pub(crate) fn configure() {
    // SAFETY: it only stores a number, and no other thread is there to read it.
    unsafe { mi_option_set_default(PURGE_DELAY, PURGE_MILLISECONDS) }
}
