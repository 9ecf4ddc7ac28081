//! Other tools' clients.
