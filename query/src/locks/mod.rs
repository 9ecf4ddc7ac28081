//! Lock chains, contention and threads followed across dumps.
