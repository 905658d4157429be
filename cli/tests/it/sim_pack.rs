//! `godwit sim pack`.
