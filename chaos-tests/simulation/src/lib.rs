//! A whole cluster in one thread, under a virtual clock, network and disk. A seed decides all.
