//! The vocabulary of Tepui: profile model, selector, log record and table schemas.
