//! Judges whether one slice of the data costs more than another.
