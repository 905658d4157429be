//! The walls on the bus, against a real nats-server that runs what `godwit init` wrote, with TLS.

mod chaos;
mod exec;
mod https;
mod logins;
mod regions;
mod set_up;
mod site;
mod subjects;
mod tenants;
