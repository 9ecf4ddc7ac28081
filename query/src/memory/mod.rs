//! Tells a leak from churn.
