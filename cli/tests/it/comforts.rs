//! Set-up scripts, stalls and first errors.
