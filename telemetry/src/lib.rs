//! What coordinators and agents share to be observed: the metrics endpoint and the export of traces.
