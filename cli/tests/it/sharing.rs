//! Fractions, MIG and GPU health, on simulated cards.
