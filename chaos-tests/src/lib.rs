//! Breaks a cluster on purpose, and checks from outside that it kept its promises.
