//! Turns dumps, profiles and logs into the profile model.
