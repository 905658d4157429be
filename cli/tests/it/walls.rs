//! What tenants and agents cannot do over the bus.
