//! The static fill.
