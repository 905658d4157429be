//! The cluster's nodes, as Godwit's.

mod board;
mod cards;
mod describe;
mod link;
mod warning;

pub(crate) use board::{Board, Duties, Duty, Reports, report_of};
pub(crate) use describe::is_spot;
pub(crate) use link::speak_for_all;
pub(crate) use warning::is_going;
