//! Godwit's scheduler: a pure state machine that decides, plans and applies.
