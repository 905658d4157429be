//! Tenants, usage and top.
