//! Cloud notices, from mocks on loopback.
