//! Links the binary at a fixed address.
//!
//! Every command and every job's supervisor is a start of this binary. A position-independent one
//! first has 70,000 pointers to relocate, which takes longer than all else that most of them do.
//! The libraries, stack and heap are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=GODWIT_LINK_PIE");
    // A static build is linked in a way of its own.
    let is_glibc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|env| env == "gnu");
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is_glibc && !is_static && std::env::var_os("GODWIT_LINK_PIE").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
