//! `godwit drill`.
