//! Several query nodes.
